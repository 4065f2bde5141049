//! The transcendental functions that a program of ours calls, in place of the system's.
//!
//! A C library may round these in any way, and does so differently from one version or CPU to the next. Rust's `exp`
//! and `ln` compile to calls of them, in burn too. Defining them here gives every machine the same bits.

#![allow(unsafe_code, reason = "each has the name and the signature of the C library's function")]

macro_rules! from_libm {
    ($($float:ty: $($name:ident($($argument:ident),*)),*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $float),*) -> $float {
            libm::$name($($argument),*)
        }
    )*)*};
}

from_libm! {
    f32: expf(x), exp2f(x), logf(x), log2f(x), log10f(x), log1pf(x), powf(x, y), sinf(x), cosf(x), tanhf(x), hypotf(x, y);
    f64: exp(x), exp2(x), log(x), log2(x), log10(x), log1p(x), pow(x, y), sin(x), cos(x), tanh(x), hypot(x, y);
}

/// The compiler joins a sine and a cosine of one angle into this.
#[unsafe(no_mangle)]
extern "C" fn sincosf(angle: f32, sine: &mut std::mem::MaybeUninit<f32>, cosine: &mut std::mem::MaybeUninit<f32>) {
    sine.write(libm::sinf(angle));
    cosine.write(libm::cosf(angle));
}
