; RUN: local_arrays on sm_80
; An array is worth a long unrolled loop, unless the loop's real work is in memory anyway.
;
; CHECK-NOT: alloca
; CHECK: ret i32
;
; LEAVE: The loop hands memory to a function.
; EDIT: call i32 @make(i64 %i) => call i32 @insert(ptr %map, i64 %i)
;
; LEAVE: The loop allocates.
; EDIT: call i32 @make(i64 %i) => ptrtoint ptr %node to i32
; EDIT: [ %next, %loop ] => [ %next, %loop ] %node = call ptr @allocate(i64 %i)

declare i32 @make(i64)
declare i32 @insert(ptr, i64)
declare ptr @allocate(i64)

define i32 @test(ptr %map) {
entry:
  %array = alloca [200 x i32], align 4
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %value = call i32 @make(i64 %i)
  %square = mul i32 %value, %value
  %top = lshr i32 %square, 7
  %mixed = xor i32 %top, %value
  %product = mul i32 %mixed, %square
  %rest = sub i32 %product, %top
  %to = getelementptr inbounds i32, ptr %array, i64 %i
  store i32 %rest, ptr %to, align 4
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, 200
  br i1 %again, label %loop, label %exit
exit:
  %first = load i32, ptr %array, align 4
  ret i32 %first
}
