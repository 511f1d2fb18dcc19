use warpweft::prelude::*;

fn without_unsafe() {
    ptx!("membar.gl;");
}

unsafe fn malformed(mut x: u32) {
    unsafe {
        ptx!("mov.b32 {d}, {missing};", d = out(u32) x);
        ptx!("mov.b32 {}, 1;", out(u32) x, in(u32) 2);
        ptx!("{ mov.b32 {}, 1; }", out(u32) x);
        ptx!("mov.b32 {}, 1;", out x);
        ptx!("mov.b32 {}, 1;", out(u32) x, options(pure));
    }
}

fn main() {}
