"""Stand-ins for pycocoevalcap's classes, in modules of the same names, so that a script needs only `mcnoc.` before each
import. They keep its methods and its scale, and need no Java."""
