; RUN: payloads on sm_80
; The choice goes. The value is frozen, since it may be poison where it was not chosen.
;
; CHECK-NOT: select
; CHECK: freeze i32
; CHECK-NOT: select
;
; LEAVE: Both arms are values.
; EDIT: i32 undef => i32 7

define i32 @test(i32 %a, i1 %is_none) {
  %payload = select i1 %is_none, i32 undef, i32 %a
  ret i32 %payload
}
