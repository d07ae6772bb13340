"""The signs of text that a person wrote."""

import re

PERSONAL = re.compile(
    r"(?<![\w/.=@-])(?:I|I'(?:m|ve|d|ll)|[Mm]y|me|[Ww]e|[Oo]ur|[Tt]hanks?|[Aa]ny(?:one|body| ideas?| help)|Hello|Hi)"
    r"(?![\w/=@-]|\.\w)|^[A-Z][a-z]+ .* [a-z]+\?\s*$"
)
"""Words that people write and HTCondor does not."""
NEW_SENTENCE = re.compile(
    r"(?:And|But|So|Then|After|Here|That|These|What|Why|How|Does|Is|Also|Note|It(?! may be)|This(?! service)) [a-z]"
)
"""How a remark on the entry above it starts."""
