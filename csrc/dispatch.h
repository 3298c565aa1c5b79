// Choosing among the builds of a kernel file.
//
// kernels/NAME.h declares a table of function pointers that derives from Dispatched. NAME.cpp is
// compiled once per instruction set, and each build fills that table with its own functions.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace simdlearn {

using Index = ptrdiff_t;

enum class Isa : int { baseline, avx2, avx512 };

template <class Table, Isa isa>
Table compiled_table();

template <class Table>
struct Dispatched {
    void load(Isa isa) {
        Table& table = static_cast<Table&>(*this);
#if defined(__x86_64__) || defined(_M_X64)
        if (isa == Isa::avx512) return void(table = compiled_table<Table, Isa::avx512>());
        if (isa == Isa::avx2) return void(table = compiled_table<Table, Isa::avx2>());
#endif
        table = compiled_table<Table, Isa::baseline>();
    }
};

}  // namespace simdlearn

// Ends a kernel file: SIMDLEARN_EXPORT(Table, its functions in the order of declaration).
#define SIMDLEARN_EXPORT(Table, ...)                       \
    template <>                                            \
    Table compiled_table<Table, Isa::SIMDLEARN_ISA>() {    \
        return {{}, __VA_ARGS__};                          \
    }
