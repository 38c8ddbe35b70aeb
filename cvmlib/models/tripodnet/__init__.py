"""TripodNet (Atici et al., 2023): a ResNet-20 on each of three patches of the crop."""
