; Two neighbours share a loop and its load of a weight. A failed check, or a neighbour past the end, sends the thread
; to the fallback, which alone can panic.
; RUN: coarsening on sm_75
; CHECK: nctaid.x
; CHECK: ptr addrspace(1) %weights
; CHECK-NOT: %weights
; CHECK: = mul i32
; CHECK: = mul i32
; CHECK-NOT: %weights
; CHECK: store i32
; CHECK-NOT: br i1
; CHECK: store i32
; CHECK: call void @fail
; LEAVE: the kernel asks for the thread's index in its block
; EDIT: %first = add i32 %index, 0 => %first = add i32 %index, %thread
; LEAVE: it has a barrier, a warp operation, an atomic or a volatile access
; EDIT: store i32 %sum.next, ptr addrspace(1) %to, align 4 => %old = atomicrmw add ptr addrspace(1) %to, i32 %sum.next monotonic
; LEAVE: the fallback would repeat a store
; EDIT: ; before the check => store i32 %index, ptr addrspace(1) %weights, align 4
; LEAVE: it calls a function
; EDIT: ; before the store => call void @unknown()
define ptx_kernel void @test(ptr addrspace(1) %weights, ptr addrspace(1) %input, ptr addrspace(1) %out, i32 %out.len, i32 %count) {
entry:
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %offset = mul i32 %block, %size
  %index = add i32 %offset, %thread
  %owns = icmp ult i32 %index, %out.len
  br i1 %owns, label %check, label %end
check:
  %from = getelementptr i32, ptr addrspace(1) %input, i32 %index
  %value = load i32, ptr addrspace(1) %from, align 4
  %first = add i32 %index, 0
  ; before the check
  %fits = icmp ult i32 %value, 100
  br i1 %fits, label %loop, label %panic
loop:
  %k = phi i32 [ 0, %check ], [ %k.next, %loop ]
  %sum = phi i32 [ %first, %check ], [ %sum.next, %loop ]
  %weight.at = getelementptr i32, ptr addrspace(1) %weights, i32 %k
  %weight = load i32, ptr addrspace(1) %weight.at, align 4
  %product = mul i32 %weight, %value
  %sum.next = xor i32 %sum, %product
  %k.next = add i32 %k, 1
  %again = icmp ult i32 %k.next, %count
  br i1 %again, label %loop, label %done
done:
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %index
  ; before the store
  store i32 %sum.next, ptr addrspace(1) %to, align 4
  br label %end
panic:
  call void @fail()
  unreachable
end:
  ret void
}

declare void @fail() noreturn
declare void @unknown()
