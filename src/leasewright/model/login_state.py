"""What is known of a profile's login, and the one word for its state that every face shows."""

from enum import StrEnum


class LoginState(StrEnum):
    """This says what is known of a profile's present login."""

    SIGNED_IN = "signed_in"
    SIGNED_OUT = "signed_out"
    WRONG_IDENTITY = "wrong_identity"
    """The check found someone other than the profile's identity signed in."""
    UNPROVEN_IDENTITY = "unproven_identity"
    """The profile has an identity, and the check did not say who is signed in."""
    NEVER_SIGNED_IN = "never_signed_in"
    NOT_YET_CHECKED = "not_yet_checked"

    @property
    def words(self) -> str:
        """This says the same to a person."""
        return _WORDS[self]


_WORDS = {
    LoginState.SIGNED_IN: "signed in at the last check",
    LoginState.SIGNED_OUT: "signed out at the last check",
    LoginState.WRONG_IDENTITY: "signed in as the wrong user at the last check",
    LoginState.UNPROVEN_IDENTITY: "signed in at the last check, which did not say as whom",
    LoginState.NEVER_SIGNED_IN: "never signed in",
    LoginState.NOT_YET_CHECKED: "not yet checked",
}


def login_of(signed_in: bool | None, objection: str | None, blank: bool) -> LoginState:
    """`objection` is why a check's "signed in" did not count. A `blank` profile has no login."""
    if signed_in:
        return LoginState.SIGNED_IN
    if signed_in is False and objection:
        return LoginState(objection)
    if blank:
        return LoginState.NEVER_SIGNED_IN
    return LoginState.NOT_YET_CHECKED if signed_in is None else LoginState.SIGNED_OUT


def state_of(reason: str | None, login: LoginState, fully_saved: bool) -> str:
    """What stops its jobs comes first. It is "ready" only once a check has said so."""
    if reason == "needs_review" and login is LoginState.WRONG_IDENTITY:
        return login.value
    if reason:
        return str(reason)
    if login not in (LoginState.SIGNED_IN, LoginState.NOT_YET_CHECKED):
        return login.value
    if not fully_saved:
        return "not_fully_saved"
    return "ready" if login is LoginState.SIGNED_IN else login.value
