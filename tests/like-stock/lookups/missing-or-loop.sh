# A folder that is missing is not one that is a loop or a file.
#: with CC=gcc
#: shows 0 0; 0 0; 1 1; 0 0
#: stats {"file_hits": 2}
put a.c 'int x;'; build() { cc -Iinc/sub -c a.c 2> errors; echo $? $(wc -l < errors); }
ln -s nowhere inc; build; build; ln -sfn inc inc; build; rm inc; mkdir inc; build; rmdir inc; touch inc; build
rm inc; ln -s inc inc; build
