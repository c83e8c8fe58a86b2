"""How kernels are compiled. No other package imports numba or llvmlite.

A kernel is a function over numbers and arrays that numba turns into machine code.

    jit          the decorators that make a kernel
    cache        keeping machine code between processes
    linking      compiling a kernel as a part of its caller
    box          passing a named tuple of arrays as one pointer, which `pointer` teaches numba
    scratch      which of those arrays kernels may write to
    simd         several floats that are computed as one, by the instructions in `intrinsics`
    splitmix     random numbers
    interpreted  the same kernels as plain Python, under NUMBA_DISABLE_JIT=1
"""
