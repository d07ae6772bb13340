"""Why a job is not getting anywhere. The schedd's hook, `cq`, `explain` and `diagnose` share these rules and words.

gather/     asks the daemons for the facts
analysis/   matches a job's ClassAd against the slots' ClassAds
rules/      one small rule for each condition, over plain values; `rules.judge` tries them in order
answers     joins the jobs that share a verdict, and gives the JSON
"""
