# shellcheck shell=bash
# Bash completion for cq: its own options, condor_q's, and owners. It asks no daemon, so it cannot hang.

_cq() {
    local word=${COMP_WORDS[COMP_CWORD]} options='
        --as-condor-q --help --problems --stuck --version --watch --why
        -aaf -address -af -all-users -allusers -analyse -analyze -attributes -autocluster -autoformat -batch
        -better-analyse -better-analyze -capture-raw-results -constraint -cputime -cumulative-time -currentrun
        -D -dag -debug -direct -dry-run -expert -factory -format -global -goodput -grid -group-by -held -help
        -hold -hold-codes -holdcodes -idle -io -jobads -jobset -json -limit -long -machine -mconstraint -name
        -nobatch -nouserprios -pool -print-format -profile -progress -reverse-analyze -run -schedd-constraint
        -slotads -slotconstraint -stream-results -submitter -totals -unmatchable -userlog -userprios -verbose
        -version -wide -xml'
    case ${COMP_WORDS[COMP_CWORD - 1]},$word in
    *,-*) mapfile -t COMPREPLY < <(compgen -W "$options" -- "$word") ;;
    -jobads,* | -print-format,* | -slotads,* | -userlog,* | -userprios,*) compopt -o default ;;
    -name,* | -pool,*) mapfile -t COMPREPLY < <(compgen -A hostname -- "$word") ;;
    *,[[:alpha:]]*) mapfile -t COMPREPLY < <(compgen -A user -- "$word") ;;
    esac
}

complete -F _cq cq
