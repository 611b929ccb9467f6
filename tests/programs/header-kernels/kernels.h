// A template's kernel is one kernel in every file. A static function's is a different one in each.
template <class T> T twice(T value) {
#pragma omp target map(tofrom : value)
  value *= 2;
  return value;
}

namespace {
int own() {
  int value = 0;
#pragma omp target map(from : value)
  value = OWN;
  return value;
}
} // namespace
