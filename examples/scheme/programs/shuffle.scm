;;; Cuts, riffles and sorts a list by changing its pairs in place. Input: its length.

(define (cut! items count)
  (let* ((last (list-tail items (- count 1))) (rest (cdr last)))
    (set-cdr! last '())
    rest))

(define (merge! first? a b)
  (let ((head (list 'head)))
    (let loop ((last head) (a a) (b b))
      (cond ((null? a) (set-cdr! last b))
            ((null? b) (set-cdr! last a))
            ((first? (car a) (car b)) (set-cdr! last a) (loop a (cdr a) b))
            (else (set-cdr! last b) (loop b a (cdr b)))))
    (cdr head)))

(define (sort! items count)
  (if (< count 2)
      items
      (let* ((half (quotient count 2)) (rest (cut! items half)))
        (merge! (lambda (a b) (< (car a) (car b))) (sort! items half) (sort! rest (- count half))))))

(define seed 1)
(define (toss . ignored)
  (set! seed (modulo (* seed 48271) 2147483647))
  (odd? (quotient seed 1024)))

(define (checksum items)
  (do ((rest items (cdr rest)) (sum 0 (modulo (+ (* sum 31) (caar rest) (length (cdar rest))) 1000003)))
      ((null? rest) sum)))

(define count (read))
(define deck (map list (iota count)))
(do ((round 0 (+ round 1))) ((= round 6))
  (let ((rest (cut! deck (quotient count 2))))
    (set! deck (merge! toss deck rest)))
  ;; Young pairs go into old ones.
  (do ((rest deck (cdr rest))) ((null? rest))
    (when (toss) (set-car! rest (append (car rest) (list round))))))
(display (checksum deck))
(newline)
(set! deck (sort! deck count))
(display (list (checksum deck) (equal? (map car deck) (iota count)) (car deck)))
(newline)
