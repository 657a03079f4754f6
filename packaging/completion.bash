# Completion for gpu-hook. The words come from its help, so they are never stale.
_gpu_hook() {
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} help word words
	help=$("$1" --help)
	words=$(sed -n '/^COMMANDS:/,/^$/s/^ \{1,\}\([a-z]*\) .*/\1/p' <<<"$help")
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if grep -qxFe "$word" <<<"$words"; then
			help=$("$1" "$word" --help)
			words=$(sed -n '/^USAGE:/{n;p;}' <<<"$help" | grep -oE '[a-z]+(\|[a-z]+)+' | tr '|' ' ')
			break
		fi
	done
	if [[ $previous == --* ]] && grep -qFe "$previous " <<<"$(grep -oE '^ +--[a-z-]+ [A-Z]' <<<"$help")"; then
		words= # a flag's value, so file names
	elif [[ $current == -* ]]; then
		words=$(grep -oE '^ +--[a-z-]+' <<<"$help")
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _gpu_hook gpu-hook
