//! The part of LLVM's C API that the compiler uses, as a table.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

use super::{Attribute, Block, Context, Message, Type, Value, handle};

handle!(ModuleRef);
handle!(BuilderRef);
handle!(BufferRef);
handle!(MachineRef);
handle!(Metadata);
handle!(Use);
handle!(
    /// A handle that is only ever passed back to LLVM.
    Opaque
);

impl Metadata {
    /// The address by which LLVM prints a node that has no number.
    pub(super) fn address(self) -> usize {
        self.0.addr().get()
    }
}

type Bool = c_int;
type Text = *const c_char;

macro_rules! api {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// Each function, or `None` where this LLVM lacks it.
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $(pub(super) $name: Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>,)*
        }

        impl Api {
            pub(super) fn new(library: &'static Library) -> Api {
                Api {
                    // SAFETY: the field has the symbol's type, and the library is never unloaded.
                    $($name: unsafe { library.get(stringify!($name).as_bytes()) }
                        .ok()
                        .map(|symbol| *symbol),)*
                }
            }
        }
    };
}

api! {
    fn LLVMGetVersion(*mut c_uint, *mut c_uint, *mut c_uint);
    fn LLVMParseCommandLineOptions(c_int, *const Text, Text);
    fn LLVMDisposeMessage(*mut c_char);
    fn LLVMGetErrorMessage(Opaque) -> *mut c_char;
    fn LLVMDisposeErrorMessage(*mut c_char);

    fn LLVMContextCreate() -> Context;
    fn LLVMContextDispose(Context);
    fn LLVMContextSetDiagnosticHandler(Context, extern "C" fn(Opaque, *mut c_void), *mut c_void);
    fn LLVMGetDiagInfoDescription(Opaque) -> Message;
    fn LLVMGetDiagInfoSeverity(Opaque) -> c_int;

    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> BufferRef;
    fn LLVMGetBufferStart(BufferRef) -> Text;
    fn LLVMGetBufferSize(BufferRef) -> usize;
    fn LLVMDisposeMemoryBuffer(BufferRef);

    fn LLVMModuleCreateWithNameInContext(Text, Context) -> ModuleRef;
    fn LLVMGetBitcodeModuleInContext2(Context, BufferRef, *mut Option<ModuleRef>) -> Bool;
    fn LLVMParseIRInContext(Context, BufferRef, *mut Option<ModuleRef>, *mut Message) -> Bool;
    fn LLVMCloneModule(ModuleRef) -> ModuleRef;
    fn LLVMDisposeModule(ModuleRef);
    fn LLVMLinkModules2(ModuleRef, ModuleRef) -> Bool;
    fn LLVMVerifyModule(ModuleRef, c_int, *mut Message) -> Bool;
    fn LLVMPrintModuleToString(ModuleRef) -> Message;
    fn LLVMSetTarget(ModuleRef, Text);
    fn LLVMSetModuleDataLayout(ModuleRef, Opaque);
    fn LLVMGetModuleDataLayout(ModuleRef) -> Opaque;
    fn LLVMSetModuleInlineAsm2(ModuleRef, Text, usize);
    fn LLVMStripModuleDebugInfo(ModuleRef) -> Bool;
    fn LLVMAddNamedMetadataOperand(ModuleRef, Text, Value);
    fn LLVMCreateFunctionPassManagerForModule(ModuleRef) -> Opaque;
    fn LLVMRunFunctionPassManager(Opaque, Value) -> Bool;
    fn LLVMDisposePassManager(Opaque);

    fn LLVMGetFirstFunction(ModuleRef) -> Option<Value>;
    fn LLVMGetNextFunction(Value) -> Option<Value>;
    fn LLVMGetFirstGlobal(ModuleRef) -> Option<Value>;
    fn LLVMGetNextGlobal(Value) -> Option<Value>;
    fn LLVMGetFirstGlobalAlias(ModuleRef) -> Option<Value>;
    fn LLVMGetNextGlobalAlias(Value) -> Option<Value>;
    fn LLVMGetNamedFunction(ModuleRef, Text) -> Option<Value>;
    fn LLVMGetNamedGlobal(ModuleRef, Text) -> Option<Value>;
    fn LLVMGetNamedGlobalAlias(ModuleRef, Text, usize) -> Option<Value>;
    fn LLVMAddFunction(ModuleRef, Text, Type) -> Value;
    fn LLVMAddGlobalInAddressSpace(ModuleRef, Type, Text, c_uint) -> Value;

    fn LLVMIntTypeInContext(Context, c_uint) -> Type;
    fn LLVMFloatTypeInContext(Context) -> Type;
    fn LLVMDoubleTypeInContext(Context) -> Type;
    fn LLVMVoidTypeInContext(Context) -> Type;
    fn LLVMPointerTypeInContext(Context, c_uint) -> Type;
    fn LLVMStructTypeInContext(Context, *const Type, c_uint, Bool) -> Type;
    fn LLVMArrayType2(Type, u64) -> Type;
    fn LLVMVectorType(Type, u32) -> Type;
    fn LLVMFunctionType(Type, *const Type, c_uint, Bool) -> Type;
    fn LLVMGetTypeKind(Type) -> c_int;
    fn LLVMGetTypeContext(Type) -> Context;
    fn LLVMGetIntTypeWidth(Type) -> c_uint;
    fn LLVMGetPointerAddressSpace(Type) -> c_uint;
    fn LLVMGetElementType(Type) -> Type;
    fn LLVMGetArrayLength2(Type) -> u64;
    fn LLVMGetVectorSize(Type) -> c_uint;
    fn LLVMCountStructElementTypes(Type) -> c_uint;
    fn LLVMStructGetTypeAtIndex(Type, c_uint) -> Type;
    fn LLVMGetReturnType(Type) -> Type;
    fn LLVMCountParamTypes(Type) -> c_uint;
    fn LLVMGetParamTypes(Type, *mut Option<Type>);
    fn LLVMPrintTypeToString(Type) -> Message;
    fn LLVMABISizeOfType(Opaque, Type) -> u64;
    fn LLVMABIAlignmentOfType(Opaque, Type) -> c_uint;
    fn LLVMPreferredAlignmentOfGlobal(Opaque, Value) -> c_uint;
    fn LLVMSizeOfTypeInBits(Opaque, Type) -> u64;
    fn LLVMOffsetOfElement(Opaque, Type, c_uint) -> u64;

    fn LLVMTypeOf(Value) -> Type;
    fn LLVMGetValueKind(Value) -> c_int;
    fn LLVMIsAInstruction(Value) -> Option<Value>;
    fn LLVMIsAArgument(Value) -> Option<Value>;
    fn LLVMIsAInlineAsm(Value) -> Option<Value>;
    fn LLVMGetValueName2(Value, *mut usize) -> Text;
    fn LLVMSetValueName2(Value, Text, usize);
    fn LLVMReplaceAllUsesWith(Value, Value);
    fn LLVMGetFirstUse(Value) -> Option<Use>;
    fn LLVMGetNextUse(Use) -> Option<Use>;
    fn LLVMGetUser(Use) -> Value;
    fn LLVMGetNumOperands(Value) -> c_int;
    fn LLVMGetOperand(Value, c_uint) -> Option<Value>;
    fn LLVMSetOperand(Value, c_uint, Value);
    fn LLVMGetAlignment(Value) -> c_uint;
    fn LLVMSetAlignment(Value, c_uint);
    fn LLVMPrintValueToString(Value) -> Message;

    fn LLVMConstNull(Type) -> Value;
    fn LLVMGetUndef(Type) -> Value;
    fn LLVMGetPoison(Type) -> Value;
    fn LLVMIsConstant(Value) -> Bool;
    fn LLVMIsNull(Value) -> Bool;
    fn LLVMIsUndef(Value) -> Bool;
    fn LLVMConstInt(Type, u64, Bool) -> Value;
    fn LLVMConstIntGetSExtValue(Value) -> i64;
    fn LLVMConstStringInContext2(Context, *const u8, usize, Bool) -> Value;
    fn LLVMConstStructInContext(Context, *const Value, c_uint, Bool) -> Value;
    fn LLVMConstArray2(Type, *const Value, u64) -> Value;
    fn LLVMConstGEP2(Type, Value, *const Value, c_uint) -> Value;
    fn LLVMConstPointerCast(Value, Type) -> Value;
    fn LLVMConstBitCast(Value, Type) -> Value;
    fn LLVMConstPtrToInt(Value, Type) -> Value;
    fn LLVMGetConstOpcode(Value) -> c_uint;
    fn LLVMIsConstantString(Value) -> Bool;
    fn LLVMGetAsString(Value, *mut usize) -> Text;
    fn LLVMGetAggregateElement(Value, c_uint) -> Option<Value>;

    fn LLVMIsDeclaration(Value) -> Bool;
    fn LLVMGetLinkage(Value) -> c_uint;
    fn LLVMSetLinkage(Value, c_uint);
    fn LLVMSetVisibility(Value, c_uint);
    fn LLVMSetSection(Value, Text);
    fn LLVMSetComdat(Value, Option<Opaque>);
    fn LLVMGlobalGetValueType(Value) -> Type;
    fn LLVMGetInitializer(Value) -> Option<Value>;
    fn LLVMSetInitializer(Value, Option<Value>);
    fn LLVMGetUnnamedAddress(Value) -> c_uint;
    fn LLVMIsGlobalConstant(Value) -> Bool;
    fn LLVMSetGlobalConstant(Value, Bool);
    fn LLVMIsThreadLocal(Value) -> Bool;
    fn LLVMSetThreadLocal(Value, Bool);
    fn LLVMIsExternallyInitialized(Value) -> Bool;
    fn LLVMSetExternallyInitialized(Value, Bool);
    fn LLVMAliasGetAliasee(Value) -> Value;
    fn LLVMDeleteGlobal(Value);
    fn LLVMDeleteFunction(Value);
    fn LLVMGlobalSetMetadata(Value, c_uint, Metadata);

    fn LLVMCountParams(Value) -> c_uint;
    fn LLVMGetParam(Value, c_uint) -> Value;
    fn LLVMGetParamParent(Value) -> Value;
    fn LLVMGetFunctionCallConv(Value) -> c_uint;
    fn LLVMSetFunctionCallConv(Value, c_uint);
    fn LLVMHasPersonalityFn(Value) -> Bool;
    fn LLVMSetPersonalityFn(Value, Option<Value>);
    fn LLVMGetFirstBasicBlock(Value) -> Option<Block>;
    fn LLVMGetNextBasicBlock(Block) -> Option<Block>;
    fn LLVMAppendBasicBlockInContext(Context, Value, Text) -> Block;
    fn LLVMAppendExistingBasicBlock(Value, Block);
    fn LLVMRemoveBasicBlockFromParent(Block);
    fn LLVMGetBasicBlockParent(Block) -> Value;
    fn LLVMGetBasicBlockTerminator(Block) -> Option<Value>;
    fn LLVMGetFirstInstruction(Block) -> Option<Value>;

    fn LLVMGetNextInstruction(Value) -> Option<Value>;
    fn LLVMGetInstructionOpcode(Value) -> c_uint;
    fn LLVMGetInstructionParent(Value) -> Block;
    fn LLVMInstructionEraseFromParent(Value);
    fn LLVMInstructionClone(Value) -> Value;
    fn LLVMGetNumSuccessors(Value) -> c_uint;
    fn LLVMGetSuccessor(Value, c_uint) -> Block;
    fn LLVMGetCalledValue(Value) -> Value;
    fn LLVMGetCalledFunctionType(Value) -> Type;
    fn LLVMGetNumArgOperands(Value) -> c_uint;
    fn LLVMGetInstructionCallConv(Value) -> c_uint;
    fn LLVMSetInstructionCallConv(Value, c_uint);
    fn LLVMGetAllocatedType(Value) -> Type;
    fn LLVMGetGEPSourceElementType(Value) -> Type;
    fn LLVMGEPGetNoWrapFlags(Value) -> c_uint;
    fn LLVMGEPSetNoWrapFlags(Value, c_uint);
    fn LLVMGetVolatile(Value) -> Bool;
    fn LLVMSetVolatile(Value, Bool);
    fn LLVMGetOrdering(Value) -> c_uint;
    fn LLVMSetOrdering(Value, c_uint);
    fn LLVMGetCmpXchgSuccessOrdering(Value) -> c_uint;
    fn LLVMSetCmpXchgSuccessOrdering(Value, c_uint);
    fn LLVMGetCmpXchgFailureOrdering(Value) -> c_uint;
    fn LLVMSetCmpXchgFailureOrdering(Value, c_uint);
    fn LLVMGetSyncScopeID(Context, Text, usize) -> c_uint;
    fn LLVMGetAtomicSyncScopeID(Value) -> c_uint;
    fn LLVMSetAtomicSyncScopeID(Value, c_uint);
    fn LLVMCanValueUseFastMathFlags(Value) -> Bool;
    fn LLVMGetFastMathFlags(Value) -> c_uint;
    fn LLVMSetFastMathFlags(Value, c_uint);
    fn LLVMGetInlineAsm(Type, Text, usize, Text, usize, Bool, Bool, c_int, Bool) -> Value;
    fn LLVMGetInlineAsmDialect(Value) -> c_int;
    fn LLVMGetInlineAsmAsmString(Value, *mut usize) -> Text;
    fn LLVMGetInlineAsmConstraintString(Value, *mut usize) -> Text;

    fn LLVMGetEnumAttributeKindForName(Text, usize) -> c_uint;
    fn LLVMCreateEnumAttribute(Context, c_uint, u64) -> Attribute;
    fn LLVMCreateDenormalFPEnvAttribute(Context, c_uint, c_uint, c_uint, c_uint) -> Attribute;
    fn LLVMCreateTypeAttribute(Context, c_uint, Type) -> Attribute;
    fn LLVMCreateStringAttribute(Context, Text, c_uint, Text, c_uint) -> Attribute;
    fn LLVMGetStringAttributeValue(Attribute, *mut c_uint) -> Text;
    fn LLVMAddAttributeAtIndex(Value, c_uint, Attribute);
    fn LLVMGetAttributeCountAtIndex(Value, c_uint) -> c_uint;
    fn LLVMGetAttributesAtIndex(Value, c_uint, *mut Option<Attribute>);
    fn LLVMGetEnumAttributeAtIndex(Value, c_uint, c_uint) -> Option<Attribute>;
    fn LLVMGetStringAttributeAtIndex(Value, c_uint, Text, c_uint) -> Option<Attribute>;
    fn LLVMRemoveEnumAttributeAtIndex(Value, c_uint, c_uint);
    fn LLVMRemoveStringAttributeAtIndex(Value, c_uint, Text, c_uint);
    fn LLVMAddCallSiteAttribute(Value, c_uint, Attribute);
    fn LLVMGetCallSiteAttributeCount(Value, c_uint) -> c_uint;
    fn LLVMGetCallSiteAttributes(Value, c_uint, *mut Option<Attribute>);
    fn LLVMRemoveCallSiteEnumAttribute(Value, c_uint, c_uint);

    fn LLVMCreateBuilderInContext(Context) -> BuilderRef;
    fn LLVMDisposeBuilder(BuilderRef);
    fn LLVMPositionBuilderBeforeInstrAndDbgRecords(BuilderRef, Value);
    fn LLVMPositionBuilderAtEnd(BuilderRef, Block);
    fn LLVMSetCurrentDebugLocation2(BuilderRef, Option<Metadata>);
    fn LLVMInsertIntoBuilder(BuilderRef, Value);
    fn LLVMBuildRet(BuilderRef, Value) -> Value;
    fn LLVMBuildRetVoid(BuilderRef) -> Value;
    fn LLVMBuildCondBr(BuilderRef, Value, Block, Block) -> Value;
    fn LLVMBuildCall2(BuilderRef, Type, Value, *const Value, c_uint, Text) -> Value;
    fn LLVMBuildAlloca(BuilderRef, Type, Text) -> Value;
    fn LLVMBuildLoad2(BuilderRef, Type, Value, Text) -> Value;
    fn LLVMBuildStore(BuilderRef, Value, Value) -> Value;
    fn LLVMBuildMemCpy(BuilderRef, Value, c_uint, Value, c_uint, Value) -> Value;
    fn LLVMBuildGEP2(BuilderRef, Type, Value, *const Value, c_uint, Text) -> Value;
    fn LLVMBuildCast(BuilderRef, c_uint, Value, Type, Text) -> Value;
    fn LLVMBuildPointerCast(BuilderRef, Value, Type, Text) -> Value;
    fn LLVMBuildIntCast2(BuilderRef, Value, Type, Bool, Text) -> Value;
    fn LLVMBuildBinOp(BuilderRef, c_uint, Value, Value, Text) -> Value;
    fn LLVMBuildExtractValue(BuilderRef, Value, c_uint, Text) -> Value;
    fn LLVMBuildInsertValue(BuilderRef, Value, Value, c_uint, Text) -> Value;
    fn LLVMBuildExtractElement(BuilderRef, Value, Value, Text) -> Value;
    fn LLVMBuildInsertElement(BuilderRef, Value, Value, Value, Text) -> Value;
    fn LLVMBuildFenceSyncScope(BuilderRef, c_uint, c_uint, Text) -> Value;

    fn LLVMBuildBr(BuilderRef, Block) -> Value;
    fn LLVMBuildUnreachable(BuilderRef) -> Value;
    fn LLVMBuildPhi(BuilderRef, Type, Text) -> Value;
    fn LLVMBuildFCmp(BuilderRef, c_uint, Value, Value, Text) -> Value;
    fn LLVMBuildICmp(BuilderRef, c_uint, Value, Value, Text) -> Value;
    fn LLVMBuildSelect(BuilderRef, Value, Value, Value, Text) -> Value;
    fn LLVMBuildFNeg(BuilderRef, Value, Text) -> Value;
    fn LLVMBuildFreeze(BuilderRef, Value, Text) -> Value;

    fn LLVMConstAllOnes(Type) -> Value;
    fn LLVMAddIncoming(Value, *const Value, *const Block, c_uint);
    fn LLVMGetIncomingBlock(Value, c_uint) -> Block;
    fn LLVMGetCondition(Value) -> Value;
    fn LLVMSetCondition(Value, Value);
    fn LLVMSetSuccessor(Value, c_uint, Block);
    fn LLVMGetICmpPredicate(Value) -> c_uint;
    fn LLVMGetIsDisjoint(Value) -> Bool;
    fn LLVMIsAConstantFP(Value) -> Option<Value>;
    fn LLVMConstRealGetDouble(Value, *mut Bool) -> f64;
    fn LLVMGetNNeg(Value) -> Bool;
    fn LLVMSetNNeg(Value, Bool);
    fn LLVMSetICmpSameSign(Value, Bool);
    fn LLVMGetDataLayoutStr(ModuleRef) -> Text;
    fn LLVMSetDataLayout(ModuleRef, Text);
    fn LLVMSetNSW(Value, Bool);
    fn LLVMSetNUW(Value, Bool);
    fn LLVMGetNSW(Value) -> Bool;
    fn LLVMGetNUW(Value) -> Bool;
    fn LLVMGetCallSiteEnumAttribute(Value, c_uint, c_uint) -> Option<Attribute>;
    fn LLVMInstructionRemoveFromParent(Value);
    fn LLVMInsertBasicBlockInContext(Context, Block, Text) -> Block;
    fn LLVMBasicBlockAsValue(Block) -> Value;

    fn LLVMGetMDKindIDInContext(Context, Text, c_uint) -> c_uint;
    fn LLVMGetMetadata(Value, c_uint) -> Option<Value>;
    fn LLVMSetMetadata(Value, c_uint, Option<Value>);
    fn LLVMTemporaryMDNode(Context, *const Metadata, usize) -> Metadata;
    fn LLVMMetadataReplaceAllUsesWith(Metadata, Metadata);
    fn LLVMMDStringInContext2(Context, Text, usize) -> Metadata;
    fn LLVMMDNodeInContext2(Context, *const Metadata, usize) -> Metadata;
    fn LLVMValueAsMetadata(Value) -> Metadata;
    fn LLVMMetadataAsValue(Context, Metadata) -> Value;
    fn LLVMGetMDNodeNumOperands(Value) -> c_uint;
    fn LLVMGetMDNodeOperands(Value, *mut Option<Value>);
    fn LLVMGetMDString(Value, *mut c_uint) -> Text;
    fn LLVMGetMetadataKind(Metadata) -> c_uint;
    fn LLVMGetSubprogram(Value) -> Option<Metadata>;
    fn LLVMInstructionGetDebugLoc(Value) -> Option<Metadata>;
    fn LLVMInstructionSetDebugLoc(Value, Option<Metadata>);
    fn LLVMDILocationGetLine(Metadata) -> c_uint;
    fn LLVMDILocationGetColumn(Metadata) -> c_uint;
    fn LLVMDILocationGetScope(Metadata) -> Metadata;
    fn LLVMDILocationGetInlinedAt(Metadata) -> Option<Metadata>;
    fn LLVMDIScopeGetFile(Metadata) -> Option<Metadata>;
    fn LLVMDIFileGetFilename(Metadata, *mut c_uint) -> Text;
    fn LLVMDIFileGetDirectory(Metadata, *mut c_uint) -> Text;

    fn LLVMTypeIsSized(Type) -> Bool;
    fn LLVMIsPackedStruct(Type) -> Bool;
    fn LLVMIsFunctionVarArg(Type) -> Bool;
    fn LLVMGetFCmpPredicate(Value) -> c_uint;
    fn LLVMGetAtomicRMWBinOp(Value) -> c_uint;
    fn LLVMGetNumIndices(Value) -> c_uint;
    fn LLVMGetIndices(Value) -> *const c_uint;
    fn LLVMGetNumMaskElements(Value) -> c_uint;
    fn LLVMGetMaskValue(Value, c_uint) -> c_int;
    fn LLVMGetInlineAsmHasSideEffects(Value) -> Bool;
    fn LLVMGetEnumAttributeValue(Attribute) -> u64;
    fn LLVMGetTypeAttributeValue(Attribute) -> Type;
    fn LLVMGetTarget(ModuleRef) -> Text;
    fn LLVMGetNamedMetadataNumOperands(ModuleRef, Text) -> c_uint;
    fn LLVMGetNamedMetadataOperands(ModuleRef, Text, *mut Option<Value>);
    fn LLVMWriteBitcodeToMemoryBuffer(ModuleRef) -> BufferRef;

    fn LLVMCreateDIBuilder(ModuleRef) -> Opaque;
    fn LLVMDIBuilderFinalize(Opaque);
    fn LLVMDisposeDIBuilder(Opaque);
    fn LLVMDIBuilderCreateFile(Opaque, Text, usize, Text, usize) -> Metadata;
    fn LLVMDIBuilderCreateCompileUnit(Opaque, c_uint, Metadata, Text, usize, Bool, Text, usize, c_uint, Text, usize, c_uint, c_uint, Bool, Bool, Text, usize, Text, usize) -> Metadata;
    fn LLVMDIBuilderCreateSubroutineType(Opaque, Metadata, *const Metadata, c_uint, c_int) -> Metadata;
    fn LLVMDIBuilderCreateFunction(Opaque, Metadata, Text, usize, Text, usize, Metadata, c_uint, Metadata, Bool, Bool, c_uint, c_int, Bool) -> Metadata;
    fn LLVMDIBuilderCreateLexicalBlockFile(Opaque, Metadata, Metadata, c_uint) -> Metadata;
    fn LLVMDIBuilderCreateDebugLocation(Context, c_uint, c_uint, Metadata, Option<Metadata>) -> Metadata;
    fn LLVMSetSubprogram(Value, Metadata);
    fn LLVMGetModuleFlag(ModuleRef, Text, usize) -> Option<Metadata>;
    fn LLVMAddModuleFlag(ModuleRef, c_uint, Text, usize, Metadata);

    fn LLVMGetTargetFromTriple(Text, *mut Option<Opaque>, *mut Message) -> Bool;
    fn LLVMCreateTargetMachine(Opaque, Text, Text, Text, c_int, c_int, c_int) -> MachineRef;
    fn LLVMDisposeTargetMachine(MachineRef);
    fn LLVMCreateTargetDataLayout(MachineRef) -> Opaque;
    fn LLVMDisposeTargetData(Opaque);
    fn LLVMTargetMachineEmitToMemoryBuffer(MachineRef, ModuleRef, c_int, *mut Message, *mut Option<BufferRef>) -> Bool;
    fn LLVMCreatePassBuilderOptions() -> Opaque;
    fn LLVMDisposePassBuilderOptions(Opaque);
    fn LLVMRunPasses(ModuleRef, Text, Option<MachineRef>, Opaque) -> Option<Opaque>;
    fn LLVMRunPassesOnFunction(Value, Text, Option<MachineRef>, Opaque) -> Option<Opaque>;
}
