/* Operations on values of which only some bits are known. Widths are in bytes. */
#ifndef CPUGATE_DOMAIN_ARITHMETIC_H
#define CPUGATE_DOMAIN_ARITHMETIC_H

#include "domain/points_to.h"

/* A value of which nothing is known, except what it was made from. */
Value unknown_from(Domain *domain, Value left, Value right);

Value truncated(const Domain *domain, Value value, int width);
Value sign_extended(const Domain *domain, Value value, int width);

/* `whole`, with `width` bytes from bit `shift` on replaced by `part`. */
Value with_inserted(const Domain *domain, Value whole, Value part, int width, int shift);

/* One of OP_ADD to OP_MUL. `flags` gets the flags that it sets, and may be NULL. */
Value calculate(Domain *domain, OpCode code, int width, Value left, Value right, Value *flags);

/* What holds of both. `choice` is the source of the branch that chose between them. With `widen`,
 * a value that is joined again and again changes only a few times. */
Value join_values(Domain *domain, Value left, Value right, int choice, bool widen);

#endif
