/* Gathers one build of the kernels into its table. */
#include "kernel.h"

const dissim_kernels KERNEL(table) = {
#define KERNEL_ENTRY(result, name, parameters) .name = KERNEL(name),
#include "kernels.def"
};
