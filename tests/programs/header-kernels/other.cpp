#include "../header-kernels/kernels.h"

int other() { return twice(count()); }
