#!/bin/bash
# Usage: build.sh FOLDER. Builds the sdist, from that the wheel, and from that the .deb and the .rpm.
# RPM_PYTHON is the version of /usr/bin/python3 where the .rpm will go: 3.9, for EL9, unless set.
set -euo pipefail
umask 022
mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pyproject-build --outdir "$work/dist" . >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }
python -m zipfile --extract "$work"/dist/*.whl "$work/wheel"
version=$(sed -n '0,/^Version: /s///p' "$work"/wheel/*.dist-info/METADATA)

# Lays out what both packages hold under the folder $1, with the Python files in $2.
stage() {
    local root=$1 modules=$1/$2 shared=$1/usr/share/htcondor-medic docs=$1/usr/share/doc/htcondor-medic name entry
    mkdir -p "$modules" "$root/usr/bin" "$shared/examples" "$docs"
    cp -r "$work"/wheel/htcondor_medic "$work"/wheel/*.dist-info "$modules"
    rm "$modules"/*.dist-info/RECORD # so that pip leaves the files to the package manager
    cp -r "$work"/wheel/*.data/data/share "$root/usr"
    gzip -9n "$root"/usr/share/man/man1/*
    while read -r name _ entry; do
        printf '#!/usr/bin/python3 -I\nimport sys\n\nfrom %s import %s\n\nsys.exit(%s())\n' \
            "${entry%:*}" "${entry#*:}" "${entry#*:}" >"$root/usr/bin/$name"
        chmod 755 "$root/usr/bin/$name"
    done < <(grep ' = ' "$work"/wheel/*.dist-info/entry_points.txt)
    install -D -m 644 packaging/50-medic.conf "$root/etc/condor/config.d/50-medic.conf"
    install -m 644 packaging/50-medic.conf "$shared/default.conf"
    install -m 644 etc/condor_config.d/50-medic.conf "$shared"
    install -m 755 packaging/after-install.sh "$shared/after-install"
    install -m 755 packaging/update-policies.sh "$shared/update-policies"
    install -m 755 packaging/before-removal.sh "$shared/before-removal"
    install -D -m 644 -t "$root/usr/lib/systemd/system/condor.service.d" etc/systemd/*
    install -m 644 etc/optional/* etc/profile.d/* etc/prometheus/* "$shared/examples"
    install -m 644 README.md CHANGELOG.md "$docs"
    install -D -m 644 -t "$docs/docs" docs/*.md
}

build_deb() {
    local root=$work/deb
    stage "$root" usr/lib/python3/dist-packages
    mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
    install -m 644 LICENSE "$root/usr/share/doc/htcondor-medic/copyright"
    install -D -m 755 -t "$root/DEBIAN" packaging/deb/{postinst,prerm,postrm}
    sed "s/@VERSION@/$version/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" packaging/deb/control >"$root/DEBIAN/control"
    echo /etc/condor/config.d/50-medic.conf >"$root/DEBIAN/conffiles"
    (cd "$root" && find usr -type f -exec md5sum {} +) >"$root/DEBIAN/md5sums"
    dpkg-deb --root-owner-group --build "$root" "$work/dist" >/dev/null
}

build_rpm() {
    local root=$work/rpm python=${RPM_PYTHON:-3.9}
    stage "$root" "usr/lib/python$python/site-packages"
    install -D -m 644 -t "$root/usr/share/licenses/htcondor-medic" LICENSE
    rpmbuild --quiet -bb packaging/htcondor-medic.spec \
        -D "_topdir $work/rpmbuild" -D "_dbpath $work/rpmdb" -D "_buildhost localhost" \
        -D "_rpmdir $work/dist" -D "_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm" \
        -D "medic_version $version" -D "medic_python $python" -D "medic_tree $root"
}

build_deb
build_rpm
cp "$work"/dist/* "$out"
(cd "$work/dist" && for name in *; do echo "Built $out/$name"; done)
