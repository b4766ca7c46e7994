"""What a column's name says about it. A name is only ever half of the evidence: the values must agree."""

import re


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that name an identifier by themselves.
ID = vocabulary("id uid uuid guid identifier idx rowid rowname rownames unnamed")
# And those that do so beside an entity, as in `policy_no`.
NUMBERING = ID | vocabulary("no nr num number nbr key ref reference code")
# Words for a person.
PERSON = vocabulary(
    "applicant athlete baby borrower caller child client claimant cust customer donor driver employee guest holder "
    "individual infant insured kid man member mom mother participant patient person player policyholder pupil "
    "respondent student subj subject subscriber user visitor volunteer woman worker"
)
# What a study in the field or the laboratory measures again and again.
SPECIMEN = vocabulary(
    "animal bird calf chick cow dog ewe fish goat hen horse lamb litter mice monkey mouse pig plant rabbit rat "
    "sheep specimen tree"
)
# Words for anything that may have several rows.
ENTITY = PERSON | SPECIMEN | vocabulary("account acct contract family firm hh household loan pol policy")
# Things that recur in new rows, so that their labels are honest predictors.
CATEGORY = vocabulary(
    "airport area band branch brand canton carrier category channel city class country county department dept diag "
    "diagnosis district drg fips hospital icd industry item location make model municipality naics neighborhood "
    "neighbourhood occupation plan plz post postal postcode procedure product province region route sector segment "
    "shop site sku source state station status store tariff territory town tract type zip zipcode zone "
    "breed cause color colour ethnicity method occ race reason religion species variety"
)
# Words for a time or a duration.
TIME = vocabulary(
    "age date datetime day days duration epoch hour hours minute minutes month months period quarter seconds t time "
    "timestamp trend ts week weeks year years yr"
)
# Names of a point in time, as opposed to an age or a duration.
CALENDAR = vocabulary(
    "cal calendar date day fiscal month period qtr quarter step t tick time timestamp trend ts week year yr"
)
# Words that say a value was known before the outcome.
EARLIER = vocabulary("baseline before earlier initial lag lagged last ly past pre prev previous prior")
# Names of what is measured while an outcome unfolds, or once it is known.
LATER = vocabulary(
    "actual after approved cancellation cancelled charged closed closing collected completed days discharge duration "
    "elapsed end exit final follow followup fu futime incurred los outcome paid payment payout post realised realized "
    "reason recovered recovery refund repaid resolution resolved response result settled settlement stay stop survival "
    "time"
)
# Names of what is given or chosen beforehand.
SIZE = vocabulary("area exposure n pop population size sqft sqm")
# With the conditions of a case or an experiment.
SETTING = SIZE | vocabulary(
    "age conc concentration date day distance dose gender group height hour length month period sex species t temp "
    "temperature time treatment trt week weight year"
)
# Codes that are given out by place or by kind, so that near ones are alike.
HIERARCHY = vocabulary("fips icd naics plz post postal postcode sic zip zipcode")
# The last word of a name for codes, whatever their values.
_CODE = vocabulary("cd code fips icd id naics plz postcode sic sku type zip zipcode")
# A name with one of these is of an amount, as `years_in_occupation` and `n_stores` are.
_AMOUNT = vocabulary("amount at avg by count in mean n no num number of pct per percent rate share sum total")
_COUNT = vocabulary("cnt count counts n nb no nr num number of times total")  # words that name a count
# Words that name a rating.
_RATING = vocabulary("agreement grade likert nps priority quality rating satisfaction severity stage star stars")

_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")  # one word of a name in snake case or camel case
_AFFIXES = re.compile(r"^id|(?:code|id|no|nr|num|number)$")  # joined to a word with nothing between, as in `customerid`


def words(name: str) -> frozenset[str]:
    """`customerID`, `Customer_id` and `customerid` all have the words "customer" and "id"."""
    return frozenset(_words_in_order(name))


def _words_in_order(name: str) -> list[str]:
    found = []
    for word in map(str.casefold, _WORD.findall(name)):
        stem = _AFFIXES.sub("", word)
        affix = "code" if word.endswith("code") else "id"
        found += [stem, affix] if stem != word and stem in ENTITY | CATEGORY else [word]
    return found


def names_an_entity(name: str) -> bool:
    """True of `id`, `patient` and `policy_no`, and not of `patient_age` or `policy_type`."""
    found = words(name)
    return bool(found & (ENTITY | ID)) and found <= ENTITY | NUMBERING


def names_an_identifier(name: str) -> bool:
    found = words(name)
    return bool(found & ID) or (bool(found & NUMBERING) and names_an_entity(name))


def names_a_code(name: str) -> bool:
    """True of `zip`, `admit_type_id` and `branch_no`, and not of `lines_of_code` or `zip_income`."""
    *others, last = _words_in_order(name) or [""]
    if last in NUMBERING and others and others[-1] in CATEGORY:
        return True
    return last in _CODE and not _AMOUNT.intersection(others)


def names_a_count(name: str) -> bool:
    return bool(words(name) & _COUNT)


def names_a_rating(name: str) -> bool:
    return bool(words(name) & _RATING)


def names_a_category(name: str) -> bool:
    """True of `region` and `home_state`, and not of `state_tax`, `years_in_state` or `item_3`, one of many counts."""
    *others, last = _words_in_order(name) or [""]
    return last in CATEGORY | {"group"} and not _AMOUNT.intersection(others) and not name[-1].isdigit()
