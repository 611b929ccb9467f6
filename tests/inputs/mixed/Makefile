# One file for each compiler, and a program with device code.
LIBRARY = c.o cxx.o module.o user.o cuda.o plain.o

all: $(LIBRARY) program
c.o: $(CURDIR)/plain.c; $L gcc -O2 -g -MD -c $< -o $@
cxx.o: $(CURDIR)/plain.c; $L g++ -O2 -MD -c $< -o $@
module.o: $(CURDIR)/module.f90; $L mpif90 -O2 -c $< -o $@
user.o: $(CURDIR)/user.f90 module.o; $L gfortran -O2 -c $< -o $@
cuda.o: $(CURDIR)/kernel.cu; $L $(NVCC) -MD -c $< -o $@
plain.o: $(CURDIR)/plain.c; $L clang -O2 -MD -c $< -o $@
offload.o: $(CURDIR)/offload.c; $L clang $(BARE_GPU) -O2 -MD -c $< -o $@
program: offload.o; $L clang $(BARE_GPU) -Wl,--allow-shlib-undefined -Wl,-rpath,$(CURDIR) $< -o $@
