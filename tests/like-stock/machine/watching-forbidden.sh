# A container that forbids watching gets right objects.
#: with CC=clang CALL=seccomp
#: with CC=clang CALL=process_vm_readv
#: prints first 0 MARK_1; again 0 MARK_1
#: stats {"file_hits": 0, "host_hits": 1, "uncached": {"cannot-watch": 2}}
put forbid.c '#include <linux/filter.h>' '#include <linux/seccomp.h>' '#include <sys/prctl.h>' '#include <sys/syscall.h>' '#include <unistd.h>' \
    'struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 0, 1),' \
    '  BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};' \
    'int main(int count, char **words) { struct sock_fprog program = {4, code}; prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);' \
    '  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program); return execvp(words[1], words + 1); }'
gcc -DCALL=SYS_$CALL forbid.c -o forbid; cc() { ./forbid $L $CC "$@"; }
put a.c 'char a[] = "MARK_1";'
go first -c a.c; go again -c a.c
