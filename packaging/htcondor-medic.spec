# build.sh defines medic_version, medic_python and medic_tree, the files to pack.
%global package_folder /usr/lib/python%{medic_python}/site-packages/htcondor_medic
%global __os_install_post %{nil}

Name:           htcondor-medic
Version:        %{medic_version}
Release:        1
Summary:        Finds and heals the quiet faults of an HTCondor pool
License:        Apache-2.0
BuildArch:      noarch
AutoReqProv:    no
Requires:       python(abi) = %{medic_python}
Requires:       condor >= 23.9
Requires:       python3-condor >= 23.9
Requires:       python3-click >= 8.0
Requires:       python3-jinja2 >= 2.11
Requires:       python3-webencodings
Requires(post): /usr/bin/python3, coreutils
Requires(preun): condor, python3-condor, python3-click, findutils, grep

%description
Hooks for the startd and the schedd find failing claims, orphaned slots, stuck
removals and more, and publish the cause and the next step in the ads. A watcher
on the central manager finds hosts and daemons that are down, and keeps a
history. cq shows the findings beside the jobs. Healing is off until it is asked
for.

%install
mkdir -p %{buildroot}
cp -a "%{medic_tree}/." %{buildroot}

%post
rm -f /etc/condor/config.d/zz-medic-retiring.conf # left by a removal that did not finish
# The hooks' account cannot write byte code, and would compile on every pass.
/usr/bin/python3 -I -m compileall -qf %{package_folder} || :
/usr/share/htcondor-medic/update-policies /usr/share/htcondor-medic/examples /etc/condor/config.d
systemctl daemon-reload >/dev/null 2>&1 || : # for the drop-in of condor.service
if [ "$1" = 1 ]; then
    /usr/share/htcondor-medic/after-install
fi

%preun
if [ "$1" = 0 ]; then
    /usr/share/htcondor-medic/before-removal
    find %{package_folder} -name __pycache__ -prune -exec rm -r {} + || :
fi

%postun
if [ "$1" = 0 ]; then
    rm -f /etc/condor/config.d/zz-medic-retiring.conf
    systemctl daemon-reload >/dev/null 2>&1 || :
    timeout 30 condor_reconfig >/dev/null 2>&1 || :
fi

%files
%config(noreplace) /etc/condor/config.d/50-medic.conf
/usr/bin/*
%{package_folder}
%{package_folder}-%{version}.dist-info
/usr/lib/systemd/system/condor.service.d
/usr/share/htcondor-medic
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/man/man1/*
%doc /usr/share/doc/htcondor-medic
%license /usr/share/licenses/htcondor-medic
