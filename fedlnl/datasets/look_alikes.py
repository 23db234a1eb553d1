"""Which class is mistaken for which under asymmetric noise, for the data sets that have a customary map."""

from collections.abc import Sequence

from common.data.names import fold
from common.errors import InputError

# Patrini et al., CVPR 2017.
_CIFAR10 = {"truck": "automobile", "bird": "airplane", "deer": "horse", "cat": "dog", "dog": "cat"}
_DIGITS = {"2": "7", "3": "8", "5": "6", "6": "5", "7": "1"}

# A class moves to the next in its superclass. Five neighbouring class numbers are not a superclass.
_CIFAR100_SUPERCLASSES = (
    "beaver dolphin otter seal whale",
    "aquarium_fish flatfish ray shark trout",
    "orchid poppy rose sunflower tulip",
    "bottle bowl can cup plate",
    "apple mushroom orange pear sweet_pepper",
    "clock keyboard lamp telephone television",
    "bed chair couch table wardrobe",
    "bee beetle butterfly caterpillar cockroach",
    "bear leopard lion tiger wolf",
    "bridge castle house road skyscraper",
    "cloud forest mountain plain sea",
    "camel cattle chimpanzee elephant kangaroo",
    "fox porcupine possum raccoon skunk",
    "crab lobster snail spider worm",
    "baby boy girl man woman",
    "crocodile dinosaur lizard snake turtle",
    "hamster mouse rabbit shrew squirrel",
    "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "bicycle bus motorcycle pickup_truck train",
    "lawn_mower rocket streetcar tank tractor",
)
_CIFAR100 = {
    name: names[(index + 1) % len(names)]
    for names in map(str.split, _CIFAR100_SUPERCLASSES)
    for index, name in enumerate(names)
}


def look_alikes(classes: Sequence[str], data_name: str) -> dict[int, int]:
    """Map class numbers to the ones that they are mistaken for. CIFAR is known by its class names, in any file."""
    numbers = {fold(name): number for number, name in enumerate(classes)}
    for pairs in (_DIGITS,) if data_name == "digits" else (_CIFAR10, _CIFAR100):
        if {*pairs, *pairs.values()} <= numbers.keys():
            return {numbers[name]: numbers[other] for name, other in pairs.items()}
    raise InputError(
        "noise=asymmetric knows the look-alike classes of digits, CIFAR-10 and CIFAR-100 only. "
        "For other classes, write the mistakes into a CSV file and use noise=matrix noise.path=FILE."
    )
