#include <stdio.h>
int greet(void) { return puts(__FILE__); }
