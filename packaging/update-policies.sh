#!/bin/sh
# Usage: update-policies EXAMPLES CONFIG_DIR. Both packages run this once installed. Nothing here may stop an upgrade.
# It replaces a site's copy of a policy only if that is exactly what an earlier release shipped.
# "condor_medic check" names a copy that was edited.
while read -r sum name; do
    if [ -f "$2/$name" ] && [ "$(sha256sum <"$2/$name")" = "$sum  -" ] && cp "$1/$name" "$2/$name"; then
        echo "htcondor-medic: updated $2/$name. Run condor_reconfig."
    fi
done <<'END'
8671f621fe8d62d03273549cde0a20fa76aaf73bd81b73a4acf1ce3c11e4fb16 99-medic-quarantine.conf
264e98e3df98ab0fb13868cbfde0802d412ad0dabdb8fb778310c77bcb13d6d4 99-medic-release.conf
ea4971dcf7bf0cbe72ccb9440c2b0b3fe070e797df2143ba8ef21fa1fca982e7 99-medic-release.conf
END
exit 0
