; RUN: whole_loops on sm_80
; An inner loop is unrolled as far as any limit that the outer one can give it.
;
; CHECK-NOT: %k = phi
; CHECK: store volatile i32 0,
; CHECK: store volatile i32 1,
; CHECK-NOT: store
;
; LEAVE: The limit is where the inner loop ended the time before, and so grows without end.
; EDIT: [ 1, %latch ] => [ %next, %latch ]

declare i1 @goes_on()

define void @test(ptr %out) {
entry:
  br label %outer
outer:
  %limit = phi i32 [ 0, %entry ], [ 1, %latch ]
  br label %inner
inner:
  %k = phi i32 [ 0, %outer ], [ %next, %inner ]
  store volatile i32 %k, ptr %out
  %next = add i32 %k, 1
  %again = icmp ult i32 %k, %limit
  br i1 %again, label %inner, label %latch
latch:
  %more = call i1 @goes_on()
  br i1 %more, label %outer, label %exit
exit:
  ret void
}
