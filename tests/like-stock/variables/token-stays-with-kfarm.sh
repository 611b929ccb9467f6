# No command inherits a token, whether it runs unchanged or as a wrapper.
#: prints none; none; none
put a.c 'int a;'
script show 'echo "${KFARM_TOKEN:-none}"'
for words in --version '-E a.c' '-c a.c'; do KFARM_TOKEN=${L:+secret} $L ./show $words; done
