; The device bodies of the intrinsics in `warpweft::kernel::intrinsics` and
; `warpweft::support::intrinsics`. `intrinsics.rs` adds those that depend on the job.

define i32 @warpweft.special_register(i32 %which) {
  switch i32 %which, label %tid.x [
    i32 1, label %tid.y     i32 2, label %tid.z
    i32 3, label %ntid.x    i32 4, label %ntid.y     i32 5, label %ntid.z
    i32 6, label %ctaid.x   i32 7, label %ctaid.y    i32 8, label %ctaid.z
    i32 9, label %nctaid.x  i32 10, label %nctaid.y  i32 11, label %nctaid.z
  ]
tid.x:    %r0 = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()      ret i32 %r0
tid.y:    %r1 = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()      ret i32 %r1
tid.z:    %r2 = call i32 @llvm.nvvm.read.ptx.sreg.tid.z()      ret i32 %r2
ntid.x:   %r3 = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()     ret i32 %r3
ntid.y:   %r4 = call i32 @llvm.nvvm.read.ptx.sreg.ntid.y()     ret i32 %r4
ntid.z:   %r5 = call i32 @llvm.nvvm.read.ptx.sreg.ntid.z()     ret i32 %r5
ctaid.x:  %r6 = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()    ret i32 %r6
ctaid.y:  %r7 = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()    ret i32 %r7
ctaid.z:  %r8 = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.z()    ret i32 %r8
nctaid.x: %r9 = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()   ret i32 %r9
nctaid.y: %r10 = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.y()  ret i32 %r10
nctaid.z: %r11 = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.z()  ret i32 %r11
}

; Not `bar.sync`: rustc may copy a barrier into both arms of a branch, which only the form without
; `.aligned` tolerates.
define void @warpweft.barrier() convergent {
  call void @llvm.nvvm.barrier.sync(i32 0)
  ret void
}
declare void @llvm.nvvm.barrier.sync(i32)

define i32 @warpweft.shuffle(i32 %mode, i32 %mask, i32 %v, i32 %b, i32 %c) convergent {
  switch i32 %mode, label %idx [ i32 1, label %up  i32 2, label %down  i32 3, label %bfly ]
idx:  %r0 = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %mask, i32 %v, i32 %b, i32 %c)   ret i32 %r0
up:   %r1 = call i32 @llvm.nvvm.shfl.sync.up.i32(i32 %mask, i32 %v, i32 %b, i32 %c)    ret i32 %r1
down: %r2 = call i32 @llvm.nvvm.shfl.sync.down.i32(i32 %mask, i32 %v, i32 %b, i32 %c)  ret i32 %r2
bfly: %r3 = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 %mask, i32 %v, i32 %b, i32 %c)  ret i32 %r3
}

@warpweft.dynamic = external addrspace(3) global [0 x i8], align 16
define ptr @warpweft.dynamic_shared() {
  ret ptr addrspacecast (ptr addrspace(3) @warpweft.dynamic to ptr)
}

define i32 @warpweft.shared_address(ptr %generic) {
  %shared = addrspacecast ptr %generic to ptr addrspace(3)
  %address = ptrtoint ptr addrspace(3) %shared to i32
  ret i32 %address
}

define i32 @warpweft.freeze(i32 %word) {
  %frozen = freeze i32 %word
  ret i32 %frozen
}

define i1 @warpweft.is_local(ptr %p) {
  %is = call i1 @llvm.nvvm.isspacep.local(ptr %p)
  ret i1 %is
}

define i1 @warpweft.is_shared(ptr %p) {
  %is = call i1 @llvm.nvvm.isspacep.shared(ptr %p)
  ret i1 %is
}

; Only the replay device's code keeps this call, which becomes one of a hook.
declare void @warpweft.implicit.emulate(ptr) convergent nounwind
define void @warpweft.emulate(ptr %request) convergent {
  call void @warpweft.implicit.emulate(ptr %request)
  ret void
}

define void @warpweft.spin() convergent {
  call void @llvm.nvvm.nanosleep(i32 32)
  ret void
}

define void @warpweft.exit() noreturn {
  call void @llvm.nvvm.exit()
  unreachable
}

define void @warpweft.trap() noreturn {
  call void @llvm.trap()
  unreachable
}

define void @warpweft.system_fence() {
  call void @llvm.nvvm.membar.sys()
  ret void
}

declare noalias ptr @malloc(i64) nounwind
define ptr @warpweft.malloc(i64 %size) {
  %block = call ptr @malloc(i64 %size)
  ret ptr %block
}

declare void @free(ptr) nounwind
define void @warpweft.free(ptr %block) {
  call void @free(ptr %block)
  ret void
}

; Only exported kernels print this way: the others have a console.
declare i32 @vprintf(ptr, ptr) nounwind
define void @warpweft.vprintf(ptr %format, ptr %arguments) {
  call i32 @vprintf(ptr %format, ptr %arguments)
  ret void
}

; Lends its attribute to inline PTX, since the C API cannot spell it.
define void @warpweft.only_reads() memory(read) {
  ret void
}
