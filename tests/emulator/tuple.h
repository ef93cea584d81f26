// The part of <tuple> that cupyx.jit emits. Parsing the real one takes longer than compiling a kernel.
#pragma once

namespace std {
template <class... T> struct tuple {};
template <class H, class... T> struct tuple<H, T...> {
    H head;
    tuple<T...> tail;
    tuple() = default;
    tuple(H h, T... t) : head(h), tail{t...} {}
    template <class... U> tuple(const tuple<U...>& other) : head(other.head), tail(other.tail) {}
};
template <class A, class B> struct pair : tuple<A, B> {
    pair() = default;
    pair(A a, B b) : tuple<A, B>(a, b) {}
    template <class C, class D> pair(const pair<C, D>& other) : tuple<A, B>(other.head, other.tail.head) {}
};
template <class... T> inline tuple<T...> make_tuple(T... t) { return {t...}; }
template <class A, class B> inline pair<A, B> make_pair(A a, B b) { return {a, b}; }
template <int I, class... T> inline auto get(const tuple<T...>& t) {
    if constexpr (I == 0) return t.head;
    else return get<I - 1>(t.tail);
}
}
