# shellcheck shell=bash
# How ./dev gets Debian's packages and its virtual environments. It writes nothing in the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
umask 022 # under root the hooks run as another account, which must be able to read all of this
unset PYTHONPATH PYTHONHOME
python=${PYTHON:-/usr/bin/python3}
if ((EUID == 0)); then
    cache=/var/cache/htcondor-medic
    PATH=$PATH:/usr/sbin:/sbin
else
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/htcondor-medic
fi

fail() {
    echo "dev: $*" >&2
    exit 1
}

need_root() {
    ((EUID == 0)) || fail "this needs root, since $1. Use sudo, best on a throwaway machine. ./dev demo needs no root."
}

# Installs those of the packages that are missing. SYSTEMD_OFFLINE keeps what they pull in from starting.
debian_packages() {
    local name missing=()
    command -v apt-get >/dev/null || fail "this is not Debian, so these cannot be installed: $*"
    for name; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || fail "ask an admin to run: apt-get install ${missing[*]}"
    echo "Installing Debian's ${missing[*]}"
    apt-get -qq update || true # one source that is down need not stop the others
    DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
        apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Unpacks one Debian package into the cache. That needs no root, and starts no service.
unpack() (
    [[ ! -d $cache/$1 ]] || exit 0
    command -v apt-get >/dev/null || fail "this is not Debian, so $1 cannot be fetched: install it first"
    echo "Fetching Debian's $1"
    work=$(mktemp -d "$cache/$1.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work" && mkdir -p lists/partial || exit
    apt=(apt-get -qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update 2>errors || true
    "${apt[@]}" download "$1" || fail "could not fetch $1. $(cat errors)"
    dpkg -x ./*.deb files && mv -T files "$cache/$1"
)

# Puts a program from a Debian package on PATH, unless it is there.
debian_program() {
    command -v "$2" >/dev/null && return
    unpack "$1"
    ln -sf "$cache/$1/usr/bin/$2" "$venv/bin/"
}

# Makes the named virtual environment if need be, and puts it first on PATH.
enter_venv() {
    if [[ -z ${PYTHON:-} ]] && command -v apt-get >/dev/null; then
        debian_packages python3 ca-certificates
    fi
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null ||
        fail "$python is not Python 3.9 or later; name one with PYTHON=..."
    if ((EUID == 0)) && ! setpriv --reuid=nobody env "$python" -I -c 'import venv' 2>/dev/null; then
        fail "only root can run $python, and the hooks run as another account; name another with PYTHON=..."
    fi
    mkdir -p "$cache" || fail "cannot write in $cache; name another place with XDG_CACHE_HOME=..."
    venv=$cache/venv-$1-$("$python" -c 'import sys; print(sys.base_prefix, sys.version)' | cksum | cut -d' ' -f1)
    if ! "$venv/bin/python" -m pip --version &>/dev/null; then
        echo "Making $venv"
        if "$python" -c 'import ensurepip' 2>/dev/null; then
            "$python" -m venv --clear "$venv"
        else # Debian keeps ensurepip in a package of its own
            "$python" -m venv --clear --without-pip "$venv"
            unpack python3-pip-whl
            local wheels=("$cache"/python3-pip-whl/usr/share/python-wheels/pip-*.whl)
            "$venv/bin/python" "${wheels[0]}/pip" install -qq --no-index "${wheels[0]}"
        fi
    fi
    PATH=$venv/bin:$PATH
}

pip() {
    "$venv/bin/python" -m pip -qq --disable-pip-version-check "$@"
}

tools_venv() {
    enter_venv tools
    pip install "$@"
}

# Each command has its own, so that a demo does not replace the files under a running test.
# pip builds and reinstalls a directory every time, even if its version is the same. $2 may be --editable.
product_venv() {
    enter_venv "${command:?}${BINDINGS:+-$BINDINGS}"
    local installed
    installed="$PWD $(cksum pyproject.toml)"
    [[ -z ${2:-} || $(cat "$venv/editable" 2>/dev/null) != "$installed" ]] || return 0
    echo "Installing this checkout in $venv"
    pip install --only-binary htcondor ${2:+"$2"} ".$1" ${BINDINGS:+"htcondor==$BINDINGS.*"}
    [[ -z ${2:-} ]] || echo "$installed" >"$venv/editable"
}
