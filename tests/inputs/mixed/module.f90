module m
  integer, parameter :: n = 3
end module
