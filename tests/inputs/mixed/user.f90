subroutine show
  use m
  print *, n
end subroutine
