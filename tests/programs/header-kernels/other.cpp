#define OWN 300
#include "../header-kernels/kernels.h"

int other() { return twice(own()); }
