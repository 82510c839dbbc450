import pytest


def test_from_backup_to_a_settled_job(cli, folder, monkeypatch):
    cli("profile add studio")
    assert cli("worker tasks.py --drain").code == 0
    cli("enqueue order --profile studio")
    made = cli("backup nightly")
    assert "1 profile, 1 job and 0 files" in made.out
    assert "key is not in it" in made.err

    monkeypatch.setenv("LEASEWRIGHT_HOME", str(folder / "new"))
    assert "is whole" in cli("restore nightly --check").out
    assert "In doubt: 1 job" in cli("restore nightly --settle 0").out
    cli("restore nightly").refused("already has profiles or jobs")

    # The flow has no recover.
    cli("worker tasks.py --drain")
    assert not (folder / "submitting").exists()
    assert cli("job resolve-restored --not-submitted --json").json == {"resolved": 1, "left": 0}
    assert cli("worker tasks.py --drain").code == 0
    assert [job["state"] for job in cli("job list --json").json] == ["succeeded"]
    assert cli("audit").code == 0


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("backup nightly", "no Leasewright store"),
        ("restore", "Give one of"),
        ("restore nightly --in-place", "Give one of"),
        ("restore --in-place --check", "Give one of"),
        ("restore --in-place", "no Leasewright store"),
        ("restore nightly", "no backup"),
        ("restore nightly --settle soon", "--settle"),
        ("job resolve-restored", "Give one of"),
    ],
)
def test_slips_are_refused_and_make_nothing(cli, folder, monkeypatch, command, words):
    monkeypatch.delenv("LEASEWRIGHT_HOME")
    cli(command).refused(words)
    assert [path.name for path in folder.iterdir()] == ["tasks.py"]
