// The kernel of a template or an inline function is one kernel, however many files have it.
template <class T> T twice(T value) {
#pragma omp target map(tofrom : value)
  value *= 2;
  return value;
}

inline int count() {
  int value = 0;
#pragma omp target map(from : value)
  {
    static int calls;
    value = ++calls;
  }
  return value;
}
