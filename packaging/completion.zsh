#compdef gpu-hook
# The words come from the program's help, so they are never stale.
local word
local -a help commands flags choices
help=("${(@f)$($words[1] --help)}")
commands=("${(@f)$(print -l $help | sed -n '/^COMMANDS:/,/^GLOBAL/s/^ \{1,\}\([a-z]*\) \{1,\}/\1:/p')}")
for word in $words[2,CURRENT-1]; do
	if (( $commands[(I)${(b)word}:*] )); then
		help=("${(@f)$($words[1] $word --help)}")
		commands=()
		choices=($(print -l $help | sed -n '/^USAGE:/{n;p;}' | grep -oE '[a-z]+(\|[a-z]+)+' | tr '|' ' '))
		break
	fi
done
flags=("${(@f)$(print -l $help | sed -n 's/^ \{1,\}\(--[a-z-]*\).\{0,16\}  \{1,\}/\1:/p')}")

if [[ $words[CURRENT-1] == --* ]] && (( $help[(I)* ${(b)words[CURRENT-1]} [A-Z]*] )); then
	_files
elif [[ $PREFIX == -* ]]; then
	_describe flag flags
elif (( $#commands )); then
	_describe command commands
elif (( $#choices )); then
	compadd -a choices
else
	_files
fi
