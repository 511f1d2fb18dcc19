; RUN: local_arrays on sm_80
; Threads that index an array differently would scatter their accesses to local memory, so it goes to registers.
;
; CHECK-NOT: alloca
;
; LEAVE: The branch that differs between threads does not change the index.
; EDIT: [ %j, %odd ] => [ %k, %odd ]

define i32 @test(i64 %i, i64 %j, i64 %k, i1 %flag, i32 %value, ptr %out) {
entry:
  %array = alloca [8 x i32], align 4
  %to = getelementptr inbounds i32, ptr %array, i64 %i
  store i32 %value, ptr %to, align 4
  br i1 %flag, label %split, label %join
split:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %is_odd = trunc i32 %thread to i1
  br i1 %is_odd, label %odd, label %join
odd:
  store i32 1, ptr %out
  br label %join
join:
  %index = phi i64 [ %i, %entry ], [ %k, %split ], [ %j, %odd ]
  %from = getelementptr inbounds i32, ptr %array, i64 %index
  %found = load i32, ptr %from, align 4
  ret i32 %found
}
