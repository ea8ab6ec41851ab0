# bash completion for panoheap. Commands and options come from --help, so none is ever missing.
# shellcheck shell=bash

_panoheap_words() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2"); }

# Takes compgen's options, then the word so far.
_panoheap_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "${@:1:$#-1}" -- "${*: -1}")
}

# Takes the placeholder that --help shows for an option's value, the option, and the word so far.
_panoheap_value() {
    local metrics='calls allocated-bytes peak-bytes live-bytes live-blocks'
    local frames='auto present api function time:16ms'
    local allocators='glibc glibc-tuned panoheap panoheap-reserve mimalloc jemalloc tcmalloc'
    case ${COMP_WORDS[1]} in
        sites) metrics+=' growth' ;;
        trend) metrics=${metrics% *} ;;
        record) frames=${frames/function/function:} ;;
    esac
    case $2 in
        --format) _panoheap_words "folded pprof massif heaptrack perfetto csv csv-changes parquet" "$3" ;;
        --chart-format) _panoheap_words "png svg" "$3" ;;
        --metric) _panoheap_words "$metrics" "$3" ;;
        --blocks) _panoheap_words "allocated freed alive kept grown shrunk" "$3" ;;
        --sort) _panoheap_words "time calls allocator bytes peak faults" "$3" ;;
        --sample) _panoheap_words "4KiB 64KiB 512KiB 4MiB" "$3" ;;
        --guard) _panoheap_words "words pages" "$3" ;;
        --unwinder) _panoheap_words "fast libunwind check" "$3" ;;
        --guard-side) _panoheap_words "after before" "$3" ;;
        --account) _panoheap_words "auto wait off" "$3" ;;
        --at) _panoheap_words "peak end" "$3" ;;
        --clock) _panoheap_words "auto monotonic" "$3" ;;
        --frames) _panoheap_words "$frames" "$3"
            [[ ${COMPREPLY[*]} != function: ]] || compopt -o nospace 2>/dev/null ;;
        --mark) _panoheap_words "function:" "$3"; compopt -o nospace 2>/dev/null ;;
        --heap) _panoheap_words "malloc mapped lua gpu" "$3" ;;
        --heaps) _panoheap_words "auto all malloc lua gpu" "$3" ;;
        --from | --to | --alive-at) _panoheap_words "last shutdown loading play" "$3" ;;
        --top | --depth) _panoheap_words "all" "$3" ;;
        --party) _panoheap_words "game library driver" "$3" ;;
        --pid) _panoheap_words "$(cd /proc && echo [0-9]*)" "$3" ;;
        --process) _panoheap_words "launched" "$3" ;;
        --allocator) _panoheap_words "$allocators" "$3"
            ((${#COMPREPLY[@]})) || _panoheap_files -f "$3" ;;
        *) case $1 in
            DIR) _panoheap_files -d "$3" ;;
            FILE* | TRACE | OLD) _panoheap_files -f "$3" ;;
        esac ;;
    esac
}

_panoheap() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 command=${COMP_WORDS[1]} help i
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        help=$("$program" --help 2>/dev/null | sed -n '/^usage:/,$s/^  \([a-z-]\+\)  *.*/\1/p')
        _panoheap_words "$help --help --version" "$word"
        return
    fi

    # After "--" come the game and its own arguments.
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if ((i + 1 == COMP_CWORD)); then
            _panoheap_files -c -d "$word"
        else
            _panoheap_files -f "$word"
        fi
        return
    done

    # Bash splits --option=value at the sign.
    local joined=''
    if [[ ${COMP_WORDS[COMP_CWORD]} == = ]]; then
        word='' joined=1
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]} joined=1
    fi

    help=$("$program" "$command" --help 2>/dev/null) || return
    local line options='' pattern='^  ((-.), )?(--[a-z-]+)( ([A-Z][^ ]*))?'
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        options+=" ${BASH_REMATCH[3]}"
        if [[ $previous == "${BASH_REMATCH[2]}" || $previous == "${BASH_REMATCH[3]}" ]] &&
            [[ $joined || ${BASH_REMATCH[5]} ]]; then
            _panoheap_value "${BASH_REMATCH[5]}" "${BASH_REMATCH[3]}" "$word"
            return
        fi
    done <<<"$help"

    if [[ $word == -* ]]; then
        _panoheap_words "$options" "$word"
    elif [[ $command == trend ]]; then
        _panoheap_files -d "$word"
    elif [[ $command == record ]]; then
        _panoheap_files -c -d "$word"
    else
        _panoheap_files -o plusdirs -f -X '!*.pht' "$word"
        ((${#COMPREPLY[@]})) || _panoheap_files -f "$word"
    fi
}

complete -F _panoheap panoheap
