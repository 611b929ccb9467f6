#pragma omp begin declare target
extern int started;
static struct Start {
  Start() { started += 10; }
} start;
#pragma omp end declare target

int other() {
  int seen = 0;
#pragma omp target map(from : seen)
  seen = started;
  return seen;
}
