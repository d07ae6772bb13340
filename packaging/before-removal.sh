#!/bin/sh
# Both packages run this before their files go. Nothing here may stop a removal.
drop_in=/etc/condor/config.d/50-medic.conf

/usr/bin/condor_medic uninstall --keep-files --config-dir "${drop_in%/*}" ||
    echo "htcondor-medic: the hooks could not be retired, so Medic* attributes may stay on the ads" >&2

# Before 0.3.0, "condor_medic install" put the hooks' definitions in the drop-in itself, where they would outlive the package.
if grep -qsx 'CONDOR_MEDIC_PYTHON = /usr/bin/python3' $drop_in; then
    cp --backup=numbered $drop_in $drop_in.removed~ && cp /usr/share/htcondor-medic/default.conf $drop_in
    echo "Kept $drop_in, which would still start the hooks, as $drop_in.removed~"
fi
exit 0
