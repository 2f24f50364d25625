// One instruction set's kernel, over the compiler's vector types. kernels.h includes this once for each set.

#include "products.inc"
#include "cells.inc"
#include "recurrences.inc"
#include "loss.inc"
#include "scans.inc"

constexpr Kernel kKernel{kName,  kWidth, Integers::kNone, Halves::kNone, forward,      backward,
                         linear, outer,  cross_entropy,   scan,          scan_backward};
