"""The words and tags in file names that are understood."""

import re
from collections.abc import Collection

_NUMBER_ENDS = r"(?=$|[\W_]|(?:ch|xy|[abcfhlmpstvwxyz])\d)"  # so that the cell line T47D has no tag
TAG_WORDS = {
    "T": "t|tp|tl|tm|time|time[-_ ]?point|man_seg|man_track",
    "C": "c|ch|chn|chan|channel|w",
    "Z": "z|zs|z[-_ ]?(?:step|slice|plane|index|pos)|slice|plane",
}
TAGS = {
    "T": re.compile(rf"(?<![a-z])(?:{TAG_WORDS['T']})[-_ =]?(\d+){_NUMBER_ENDS}", re.IGNORECASE),
    # W0001 is a well, and ZEN calls its merged pictures c1+2 or c1-3.
    "C": re.compile(
        rf"(?<![a-z])(?!w\d{{4}}|(?-i:c)\d[+-]\d(?!\d))(?:{TAG_WORDS['C']})[-_ =]?(\d+){_NUMBER_ENDS}",
        re.IGNORECASE,
    ),
    # NIS-Elements puts nothing between a name and its z. ImageXpress keeps projections in ZStep_0.
    "Z": re.compile(
        rf"(?:(?<![a-z])(?!zstep_0/)(?:{TAG_WORDS['Z']})[-_ =]?|z(?=\d\d))(\d+)(?!\d|\.\d)", re.IGNORECASE
    ),
}

VENDORS = {
    "Opera, Operetta": r"r\d+c\d+f\d+(?P<Z>p\d+)-(?P<C>ch\d+)(?P<T>(?:sk|t)\d+)(?P<skip>fk\d+fl\d+)?$",
    "Bruker": r"(?P<T>_Cycle\d+)(?:_CurrentSettings)?(?P<C>_Ch\d)(?P<Z>_\d{6})$",
    "Micro-Manager 1.4": r"(?<![^/])img(?P<T>_\d{9})_(?P<stain>[^/]*)(?P<Z>_\d{3,})$",
    "Yokogawa": r"(?P<T>T\d{4})F\d{3}(?P<skip>L\d\dA\d\d)(?P<Z>Z\d{2,})(?P<C>C\d\d)$",
    "ImageXpress": r"(?P<C>_w\d)?(?P<skip>(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}))$",
    "MetaMorph": r"(?P<C>_w\d)(?![ztsc]\d)(?P<stain>(?:[A-Za-z]|\d{3})[^/]*?)(?=(?:_[stz]\d+)*$)",
    "IN Cell": r"\(.*?(?P<tag>wv )(?P<stain>.+?)(?P<Z> z \d+)?(?:(?P<T> time \d+)(?P<skip> - \d+ ?ms)?)?\)",
    "EVOS": r"(?P<T>_p\d+)(?P<Z>_z\d+)_\d_[A-P]\d\df\d+(?P<C>d\d)$",
    "Lattice light sheet": r"(?P<C>_ch\d)(?:_CAM\d)?(?P<T>_stack\d+)_(?P<stain>\d+nm)(?P<skip>_\d+msec.*)",
}
"""Names that tags alone do not explain. T, C and Z end in a number; other groups leave the image's name."""

THUMBNAIL = re.compile(r"_thumb(?:nail)?(?![g-z])", re.IGNORECASE)

_POSITIONS = "series|scene|site|stage|pos|position|point|fld|field|fov|tile|well|roi|region|[scfmruvwxy]"
_SPECIMENS = "emb|embryo|cell|sample|specimen|organoid|spheroid|fish|mouse|animal|worm|rep|replicate|day"
WELL = re.compile(r"(?<![A-Za-z\d])([A-P])(?: - )?\d\d?(?![A-Za-z\d])")
POSITION = re.compile(
    rf"(?<![a-z])(?:{_POSITIONS}|{_SPECIMENS})[-_ #]?\d+|xy\d{{1,3}}(?!\d)|well[-_ ]?[a-p]\d+|"
    rf"(?-i:{WELL.pattern}|(?<![A-Za-z])P\d+)",
    re.IGNORECASE,
)
"""A number that tells separate images apart."""
SEQUENCE = re.compile(rf"(?:{_SPECIMENS})[-_ ]?\d{{3,}}", re.IGNORECASE)
"""A specimen's name before a long number, as in the image sequence embryo0000, embryo0001."""
NOT_DEPTH = re.compile(
    r"(?<![a-z])(?:frame|fr|cyc|cycle|round|angle|view|dose)[-_ ]?\d+|"
    r"\d+ ?(?:ms|s|sec|min|h|hr|hpf|nm|deg)\b",
    re.IGNORECASE,
)
"""A number that counts something, but not planes."""

_COUNTERSTAINS = r"dapi|hoechst(?:[-_ ]?\d+)?|draq[57]|to-?pro-?3|dna[12]?|nuc|nucleus|nuclei|nuclear"
_WAVELENGTHS = (
    "350|365|385|395|405|425|440|445|447|450|458|460|470|475|480|488|491|505|510|514|515|520|525|532|535|543|"
    "546|550|552|555|560|561|568|570|580|590|594|595|600|605|610|620|630|633|635|637|638|639|640|642|647|650|"
    "660|670|680|700|730|750|785"
)
_STAINS = (
    rf"{_COUNTERSTAINS}|[em]?[bcgry]fp|m?cherry|tdtomato|tomato|dsred|m?scarlet|m?neon(?:green)?|venus|irfp|"
    r"fitc|tritc|texas[-_ ]?red|tx[-_ ]?red|cy[2357](?:\.5)?|(?:alexa(?:[-_ ]?fluor)?|af|atto)[-_ ]?\d{3}|"
    r"red|green|blue|far[-_ ]?red|cyan|magenta|yellow|bf|bright[-_ ]?field|dic|phase|trans|chan[a-d]|"
    r"membranes?|mem|cyto|cytoplasm|(?:f-?)?actin|phalloidin|tubulin|wga|e-?cad(?:herin)?|h2b|histone|lamin|"
    r"vimentin|pan-?ck|ki-?67|cd\d{1,3}[a-z]{0,2}|"
    r"(?-i:(?:1\d\d[A-Z][a-z]|[A-Z][a-z]1\d\d)(?:Di)?_[^/\0]+)|"  # a metal and its marker, as in Ir191_DNA
    rf"(?:ex|em)?(?:{_WAVELENGTHS})|\d{{3}} ?nm"
)
STAIN = re.compile(
    rf"(?:(?<![a-z])|(?<=channel))(?!(?<=\d)\d)"
    rf"(?:{_STAINS})(?:[-_ ](?:{_WAVELENGTHS}))?(?![a-z]|(?<=\d)\d)",
    re.IGNORECASE,
)
_COUNTERSTAIN = re.compile(_COUNTERSTAINS, re.IGNORECASE)
_NO_STAIN = re.compile(
    r"(?<![a-z])(?:control|ctrl|ctl|wt|ko|mutant|mock|dmso|drug|(?:un)?treated|vehicle)(?![a-z])|"
    rf"^(?:image|img|raw)$|^(?:{_SPECIMENS})[-_ ]?\d",
    re.IGNORECASE,
)
DERIVED = re.compile(
    r"(?<![a-z])(?:merged?|overlay|composite|masks?|labels?|seg|gt|truth|max|mip|prob|pred)(?![a-z])",
    re.IGNORECASE,
)
"""What is made from an image, and so is none of its channels."""


def are_stains(words: Collection[str]) -> bool:
    """Tell whether words name the channels of one image: most are known stains, or one stains nuclei."""
    known = [word for word in words if STAIN.fullmatch(word)]
    if len(words) < 2 or any(map(_NO_STAIN.search, words)):
        return False
    return 2 * len(known) > len(words) or any(map(_COUNTERSTAIN.match, known))
