# Moves commits in and out of the owner's repository, and never touches a branch or a working file.
#
# usage: repository.sh GIT_DIR head                       print HEAD, and keep it for good
#        repository.sh GIT_DIR subject COMMIT             print the start of its message
#        repository.sh GIT_DIR give COMMIT FOLDER         pack a commit and its history
#        repository.sh GIT_DIR take COMMIT FOLDER BYTES   unpack one, checked, and keep it for good
set -eu
unset "${!GIT_@}"
export GIT_DIR=$1
step=$2 commit=${3-} folder=${4-}

# No hook of the owner's runs, and what the journal is about to name is on the disk first.
git() { command git -c core.hooksPath=/dev/null -c core.fsync=committed,reference "$@"; }
fail() { echo "$1" >&2; exit 1; }
keep() {
  rm -f "$(git rev-parse --git-path "refs/pharate/$commit").lock" # left by a kill
  git update-ref "refs/pharate/$commit" "$commit^{commit}"
}

case $step in
head)
  commit=$(git rev-parse --verify -q 'HEAD^{commit}') ||
    fail "This checkout has no git history; get Pharate with git clone."
  keep
  echo "$commit"
  ;;
subject) git show -s --no-show-signature --format=%B "$commit" | cut -c 1-200 | sed 20q ;;
give)
  echo "$commit" | git pack-objects -q --revs --stdout >"$folder/pack"
  shallow=$(git rev-parse --git-path shallow)
  [ ! -f "$shallow" ] || cp "$shallow" "$folder/shallow"
  ;;
take)
  [ -f "$folder/pack" ] && [ ! -L "$folder/pack" ] || fail "The workspace gave no pack."
  git unpack-objects -q --strict --max-input-size="$5" <"$folder/pack"
  keep
  ;;
esac
