; RUN: rare_calls on sm_80
; The second branch to reduce a huge angle goes, and both users get one value.
;
; CHECK: call float @reduce
; CHECK-NOT: call float @reduce
; CHECK: call void @use(float %{{.*}})
; CHECK-NOT: br i1
; CHECK-NOT: call float @reduce
;
; LEAVE: The second call has another argument.
; EDIT: %again = call float @reduce(float %x) => %again = call float @reduce(float %y)
; LEAVE: The second call is made where the first is not.
; EDIT: label %second, label %end => label %end, label %second
; LEAVE: The function reads memory.
; EDIT: memory(none) => memory(read)
; LEAVE: The second choice is of a value that comes after the first.
; EDIT: [ %x, %between ] => [ %sine, %between ]
; LEAVE: The second branch has an effect.
; EDIT: %again = call => call void @use(float %y) %again = call

declare float @reduce(float) cold memory(none)
declare void @use(float) convergent

define float @test(float %x, float %y, i1 %is_huge) {
entry:
  br i1 %is_huge, label %first, label %between
first:
  %reduced = call float @reduce(float %x)
  br label %between
between:
  %sine = phi float [ %reduced, %first ], [ %x, %entry ]
  call void @use(float %sine)
  br i1 %is_huge, label %second, label %end
second:
  %again = call float @reduce(float %x)
  br label %end
end:
  %cosine = phi float [ %again, %second ], [ %x, %between ]
  ret float %cosine
}
