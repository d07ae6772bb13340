"""What happens to a log between the daemon that wrote it and the person who is asked for help."""

import gzip
import re
import textwrap
from functools import partial

_TIME = r"(?:\d+/\d+(?:/\d+)?|\d{4}-\d\d-\d\d)[ T]\d+:\d\d:\d\d(?:\.\d+)? "


def each_line(change, text):
    return "".join(change(line) + "\n" for line in text.splitlines())


def quoted(mark, text):
    return each_line(lambda line: mark + line, text)


def wrapped(width, lead, text, **options):
    """As a mail program does it."""
    options = {"break_long_words": False, "break_on_hyphens": False, **options}
    return each_line(lambda line: textwrap.fill(line, width, subsequent_indent=lead, **options), text)


def cut(width, lead, text, trim=str):
    """As a terminal does it."""
    return each_line(
        lambda line: f"\n{lead}".join(trim(line[at : at + width]) for at in range(0, len(line), width)), text
    )


def without_times(text):
    return re.sub(rf"(?m)^([\s#>]*(?:\d{{3}} \([\d.]+\) )?){_TIME}", r"\1", text)


def then(first, second):
    return lambda text: second(first(text))


def text_forms(widths):
    forms = {
        "as it is": str,
        "quoted": partial(quoted, "> "),
        "quoted twice": partial(quoted, ">> "),
        "commented": partial(quoted, "## "),
        "indented": partial(quoted, "    "),
        "tabs as spaces": str.expandtabs,
        "no indentation": partial(each_line, str.strip),
        "double-spaced": lambda text: text.replace("\n", "\n\n"),
        "double-spaced and quoted": then(lambda text: text.replace("\n", "\n\n"), partial(quoted, "> ")),
        "no final newline": str.rstrip,
        "no dots": partial(re.sub, r"(?m)^[ #>]*\.\.\.\n", ""),
        "no times": without_times,
        "CRLF": lambda text: text.replace("\n", "\r\n"),
        "CR": lambda text: text.replace("\n", "\r"),
        "no-break spaces": lambda text: text.replace(" ", "\xa0"),
        "coloured": partial(re.sub, "(ERROR|[Ff]ailed)", "\x1b[01;31m\x1b[K\\1\x1b[m\x1b[K"),
    }
    for width in widths:
        for lead in ("", "    ", "> "):
            forms[f"wrapped at {width} with {lead!r}"] = partial(wrapped, width, lead)
            forms[f"cut at {width} with {lead!r}"] = partial(cut, width, lead)
        plain, hard = partial(wrapped, width, ""), partial(cut, width, "")
        forms[f"filled to {width}"] = partial(plain, break_long_words=True, break_on_hyphens=True)
        forms[f"cut at {width} and trimmed"] = partial(hard, trim=str.strip)
        forms[f"cut at {width} and quoted"] = then(hard, forms["quoted"])
        forms[f"quoted and wrapped at {width}"] = then(forms["quoted"], plain)
        forms[f"wrapped at {width} and double-spaced"] = then(plain, forms["double-spaced"])
        forms[f"no times and wrapped at {width}"] = then(without_times, plain)
        forms[f"no times and cut at {width}"] = then(without_times, hard)
    return forms


def mail(texts, named):
    parts = (f"Here is the {name if named else 'next one'}:\n\n{text}\n" for name, text in texts.items())
    return "Hello,\n\nThe jobs never start. What is wrong?\n\n" + "\n".join(parts) + "\nThanks,\nKim\n"


def forms(texts, widths):
    """Each form's name, and the files that it makes of these."""
    for name, change in text_forms(widths).items():
        yield name, {file: change(text) for file, text in texts.items()}
        yield f"{name}, in a mail", {"mail.txt": mail({file: change(text) for file, text in texts.items()}, True)}
    backwards = dict(reversed(texts.items()))
    yield "in a mail that names no log", {"mail.txt": mail(backwards, False)}
    for order, these in (("forwards", texts), ("backwards", backwards)):
        yield f"concatenated {order}", {"all": "".join(text.rstrip("\n") + "\n" for text in these.values())}
    yield "renamed", {f"attachment{at}": text for at, text in enumerate(backwards.values())}
    yield "gzipped", {f"{file}.gz": gzip.compress(text.encode()) for file, text in texts.items()}
    for encoding in ("utf-16-le", "utf-16-be", "utf-8"):
        marked = {file: "\ufeff" + text.replace("\n", "\r\n") for file, text in texts.items()}
        yield f"{encoding} with a BOM", {file: text.encode(encoding) for file, text in marked.items()}
