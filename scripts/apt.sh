# Sourced by the other scripts.

# Installs Debian packages as root, or through a sudo that asks for no password. Fails otherwise.
apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    command -v apt-get >/dev/null || return 1
    if [[ $EUID != 0 ]]; then
        sudo -n true 2>/dev/null || return 1
        apt=(sudo -n "${apt[@]}")
    fi
    echo "Installing system packages: $*"
    # One unreachable source fails the update, though the others may hold all that we need.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}
