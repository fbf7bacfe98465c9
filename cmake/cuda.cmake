# Sets IMPASTO_HAS_CUDA and, where it is true, enables the language.
set(IMPASTO_HAS_CUDA OFF)
