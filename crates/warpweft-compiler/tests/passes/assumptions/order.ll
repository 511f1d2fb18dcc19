; RUN: assumptions on sm_80
; An assumption goes, and with it the condition that it kept alive.
;
; CHECK-NOT: icmp
; CHECK-NOT: llvm.assume
;
; LEAVE: It states an alignment, which later passes need.
; EDIT: (i1 %is_below) => (i1 true) [ "align"(ptr %a, i64 16) ]

define void @test(ptr %a, i64 %i, i64 %n) {
  %is_below = icmp ult i64 %i, %n
  call void @llvm.assume(i1 %is_below)
  store i64 %i, ptr %a
  ret void
}
