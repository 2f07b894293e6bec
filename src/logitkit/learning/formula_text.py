"""Prepare a formula's text for Python's grammar: quoted names, and the operators of R."""

import keyword
import re
from unicodedata import normalize

_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|`(?P<quoted>(?:[^`]|``)*)`|\bas\.(?:factor|numeric)(?=\()"""
    r"""|(?P<word>[^\W\d]\w*)"""
    r"|[(){}]|&&?|\|\|?|!=?|\^|%in%"
)
_ENCODED = re.compile(r"_quoted_([0-9a-f]*)_")
# As in R and in pandas' query, these bind more loosely than comparisons.
_FROM_R = {
    "&": " and ",
    "&&": " and ",
    "|": " or ",
    "||": " or ",
    "!": " not ",
    "%in%": " in ",
    "^": "**",
}
_R_FUNCTIONS = {"as.factor": "factor", "as.numeric": "I"}
_PYTHON_WORDS = "and", "or", "not", "in", "True", "False", "None"


def encoded(text: str, reads_r: bool = False) -> str:
    """With a plain identifier for each name. If it `reads_r`, also with Python's operators."""
    are_calls: list[bool] = []

    def replaced(token: re.Match[str]) -> str:
        before = text[token.start() - 1 : token.start()]
        if token["quoted"] is not None:
            return identifier_of(token["quoted"].replace("``", "`").strip())
        if word := token["word"]:
            return word if word in _PYTHON_WORDS or before == "." else identifier_of(word)
        if token[0] in _R_FUNCTIONS:
            return _R_FUNCTIONS[token[0]]
        if token[0] in "({":
            are_calls.append(token[0] == "{" or before.isalnum())
        elif token[0] in ")}":
            del are_calls[-1:]
        return _FROM_R.get(token[0], token[0]) if reads_r and any(are_calls) else token[0]

    return _TOKEN.sub(replaced, text)


def decoded_name(identifier: str) -> str:
    match = _ENCODED.fullmatch(identifier)
    return bytes.fromhex(match[1]).decode(errors="surrogatepass") if match else identifier


def decoded(text: str) -> str:
    """With backquotes around the names that need them."""
    return _ENCODED.sub(lambda own: f"`{decoded_name(own[0]).replace('`', '``')}`", text)


def identifier_of(name: str) -> str:
    """The name itself, if Python and the parser would both leave it as it is."""
    is_word = re.fullmatch(r"[^\W\d]\w*", name) and name.isidentifier()
    is_changed = normalize("NFKC", name) != name or keyword.iskeyword(name) or _ENCODED.search(name)
    if is_word and not is_changed:
        return name
    return f"_quoted_{name.encode(errors='surrogatepass').hex()}_"
