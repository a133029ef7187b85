# A script for `cmake -P`, which copies the ELF object INPUT to OUTPUT and leaves only the functions
# of piecemill.h global. NM and OBJCOPY are the target's tools.
execute_process(COMMAND "${NM}" --portability --defined-only "${INPUT}"
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)

# GCC gives templates' static variables the binding "unique", which objcopy can make local only by
# way of weak. Before binutils 2.39 it cannot do that either, so they also get names of their own.
string(REGEX MATCHALL "[^ \n]+ u " unique "${symbols}")
list(TRANSFORM unique REPLACE "(.+) u " "--redefine-sym \\1=\\1.piecemill\n")
list(JOIN unique "" renames)
# The final link keeps one COMDAT group of each name. It would drop ours in favour of the program's,
# whose symbols our local references cannot reach, so the groups are dissolved.
file(WRITE "${OUTPUT}.options"
     "${renames} --wildcard --weaken-symbol=*.piecemill --remove-section=.group\n")
execute_process(COMMAND "${OBJCOPY}" "@${OUTPUT}.options" "${INPUT}" "${OUTPUT}"
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${OBJCOPY}" --wildcard --keep-global-symbol=piecemill_* "${OUTPUT}"
                COMMAND_ERROR_IS_FATAL ANY)
