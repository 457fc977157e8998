// The registers of product_amd64.h in AVX-512.

#define LANES 16
#define AND VPANDD
#define OR  VPORD

#define W0 Z0
#define W1 Z1
#define W2 Z2
#define W3 Z3
#define W4 Z4
#define W5 Z5
#define W6 Z6
#define W7 Z7
#define SCALE   Z8
#define OTHER   Z9
#define T0      Z10
#define T1      Z11
#define T2      Z12
#define ONES    Z13
#define T3      Z14
#define ZERO    Z15
