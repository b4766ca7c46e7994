"""What a column's name says about it. A name is only ever half of the evidence: the values must agree."""

import re


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID = vocabulary("id uid uuid guid identifier idx rowid rowname rownames unnamed")
NUMBERING = ID | vocabulary("no nr num number nbr key ref reference code")
ENTITY = vocabulary(
    "account acct applicant borrower caller client claimant contract cust customer donor driver employee guest holder "
    "household hh individual insured loan member participant patient person player pol policy policyholder pupil "
    "respondent student subj subject subscriber user visitor"
)
# Things that recur in new rows, so that their labels are honest predictors.
CATEGORY = vocabulary(
    "airport area band branch brand canton carrier category channel city class country county department dept diag "
    "diagnosis district drg fips hospital icd industry item location make model municipality naics neighborhood "
    "neighbourhood occupation plan plz post postal postcode procedure product province region route sector segment "
    "shop site sku source state station status store tariff territory town tract type zip zipcode zone"
)
TIME = vocabulary(
    "age date datetime day days duration epoch hour hours minute minutes month months period quarter seconds t time "
    "timestamp trend ts week weeks year years yr"
)
EARLIER = vocabulary("baseline before earlier initial lag lagged last ly past pre prev previous prior")

_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")
_AFFIXES = re.compile(r"^id|(?:id|no|nr|num|number)$")


def words(name: str) -> frozenset[str]:
    """`customerID`, `Customer_id` and `customerid` all have the words "customer" and "id"."""
    found = set()
    for word in map(str.casefold, _WORD.findall(name)):
        stem = _AFFIXES.sub("", word)
        found |= {stem, "id"} if stem != word and stem in ENTITY | CATEGORY else {word}
    return frozenset(found)


def names_an_entity(name: str) -> bool:
    """True of `id`, `patient` and `policy_no`, and not of `patient_age` or `policy_type`."""
    found = words(name)
    return bool(found & (ENTITY | ID)) and found <= ENTITY | NUMBERING


def names_an_identifier(name: str) -> bool:
    found = words(name)
    return bool(found & ID) or (bool(found & NUMBERING) and names_an_entity(name))
